// What a command line cannot carry: NUL, and huge prompts. A quadratic algorithm would take hours
// on these sizes. test_tokenizers.py has the comparisons with the tokenizers library.
#include "model/tokenizer/tokenizer.h"

#include "model/tokenizer/limits.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kMegabyte = size_t{1} << 20;

// `sections` are further members of the document, each followed by a comma.
std::unique_ptr<Tokenizer> Parse(std::string_view sections) {
  constexpr std::string_view kModel = R"("model": {
      "vocab": {"a": 0, "aa": 1, "aaaa": 2, " ": 3, "\u0000": 4, "\u0316": 5, "\u0301": 6},
      "merges": ["a a", "aa aa"]}, "decoder": {"type": "Fuse"})";
  return ParseTokenizer(JsonValue::Parse(Cat('{', sections, kModel, '}'), "tokenizer.json"));
}

// The ids start at 7.
std::string Added(const std::vector<std::string>& contents, std::string_view strips = "false") {
  std::vector<std::string> tokens;
  tokens.reserve(contents.size());
  for (const std::string& content : contents) {
    tokens.push_back(Cat(R"({"id": )", 7 + tokens.size(), R"(, "content": ")", content,
                         R"(", "normalized": false, "single_word": false, "lstrip": )", strips,
                         R"(, "rstrip": )", strips, '}'));
  }
  return Cat(R"("added_tokens": [)", Join(tokens, ","), "],");
}

std::string SplitBy(std::string_view regex) {
  return Cat(R"("pre_tokenizer": {"type": "Split", "behavior": "Isolated", "invert": false,)",
             R"("pattern": {"Regex": ")", regex, R"("}},)");
}

std::string RefusalOf(std::string_view sections, const std::string& prompt) {
  return MessageOf(ErrorKind::kBadInput, [&] { Parse(sections)->Encode(prompt); });
}

TEST(Tokenizer, TreatsNulAsAnyOtherCharacter) {
  const auto tokenizer = Parse(R"("normalizer": {"type": "NFC"},)" + SplitBy("a+"));
  const std::string text("a\0aa", 4);
  EXPECT_THAT(tokenizer->Encode(text), ElementsAre(0, 4, 1));
  EXPECT_EQ(tokenizer->Decode({0, 4, -1, 1, INT32_MAX}), text);
}

TEST(Tokenizer, MergesAMegabyteThatIsOneWord) {
  EXPECT_EQ(Parse("")->Encode(std::string(kMegabyte, 'a')), Tokens(kMegabyte / 4, 2));
}

TEST(Tokenizer, SplitsAMegabyteOfSpacesByAPatternThatBacktracks) {
  const auto tokenizer = Parse(SplitBy(R"(\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+)"));
  EXPECT_EQ(tokenizer->Encode(std::string(kMegabyte, ' ')), Tokens(kMegabyte, 3));
}

TEST(Tokenizer, OrdersAMegabyteOfCombiningMarks) {
  constexpr size_t kPairs = kMegabyte / 4;
  Tokens expected(kPairs, 5);
  expected.resize(2 * kPairs, 6);
  const std::string text = Join(std::vector<std::string_view>(kPairs, "\u0301\u0316"), "");
  EXPECT_EQ(Parse(R"("normalizer": {"type": "NFC"},)")->Encode(text), expected);
}

TEST(Tokenizer, PassesOverLongAddedTokensThatNearlyMatchEverywhere) {
  const std::string run(kMaxTokenBytes - 1, 'b');
  const auto tokenizer = Parse(Added({run + "x", "x" + run, "b"}));
  EXPECT_EQ(tokenizer->Encode(std::string(kMegabyte, 'b')), Tokens(kMegabyte, 9));
}

TEST(Tokenizer, StripsAMegabyteOfWhiteSpaceOnce) {
  EXPECT_THAT(Parse(Added({"\\t"}, "true"))->Encode(std::string(kMegabyte, '\t')), ElementsAre(7));
}

TEST(Tokenizer, FindsOneOfManyAddedTokens) {
  std::vector<std::string> contents(50'000);
  for (size_t i = 0; i < contents.size(); ++i) contents[i] = Cat('<', i, '>');
  EXPECT_THAT(Parse(Added(contents))->Encode("a<41234>"), ElementsAre(0, 41241));
}

TEST(Tokenizer, RefusesTooManyBytesOfAddedTokens) {
  const std::vector<std::string> contents((kMaxAddedTokenBytes / kMaxTokenBytes) + 1,
                                          std::string(kMaxTokenBytes, 'x'));
  EXPECT_THAT(RefusalOf(Added(contents), ""), HasSubstr("added_tokens[512]: the added tokens may"));
}

TEST(Tokenizer, RefusesPatternsThatBacktrackWithoutEnd) {
  for (const char* regex : {"a*a*a*a*a*a*a*a*b", "(a|aa)+b", "(?=a*)a"}) {
    EXPECT_THAT(RefusalOf(SplitBy(regex), std::string(2000, 'a')),
                HasSubstr("pre_tokenizer.pattern.Regex: matching takes more than 256 steps"));
  }
}

// Oniguruma does not count the repetitions of a possessive loop, so the limit on time stops these.
TEST(Tokenizer, RefusesPatternsThatScanWithoutEnd) {
  for (const char* regex : {"a*+b", "(?=a*+)a", "a*a*+b"}) {
    EXPECT_THAT(RefusalOf(SplitBy(regex), std::string(100'000, 'a')),
                HasSubstr("pre_tokenizer.pattern.Regex: matching takes more than 10 microseconds"));
  }
}

TEST(Tokenizer, RefusesStagesThatBlowTheTextUp) {
  const std::vector<std::string_view> stages(
      kMaxStages, R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaa"})");
  const std::string normalizer =
      Cat(R"("normalizer": {"type": "Sequence", "normalizers": [)", Join(stages, ","), "]},");
  EXPECT_THAT(RefusalOf(normalizer, "a"), HasSubstr("[4].pattern.String: makes the text grow"));
}

TEST(Tokenizer, RefusesAPromptOverTheLimit) {
  EXPECT_THAT(RefusalOf("", std::string(kMaxPromptBytes + 1, 'a')), HasSubstr("the limit is"));
}

}  // namespace
}  // namespace reprofarm
