#include "model/tokenizer/added_tokens.h"

#include <algorithm>
#include <set>

#include "base/format/printable.h"
#include "model/tokenizer/components.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

// Counts a token's text against the limits.
void CountBytes(const JsonValue& token, std::string_view text, size_t& total) {
  if (text.size() > kMaxTokenBytes) throw token.Bad("is longer than ", kMaxTokenBytes, " bytes");
  total += text.size();
  if (total > kMaxAddedTokenBytes) {
    throw token.Bad("the added tokens may have at most ", kMaxAddedTokenBytes, " bytes in all");
  }
}

// The library ignores the id in the file. It uses the token's id in the vocabulary, or else the
// next unused id. If the file disagrees, nobody can tell which id the model was trained with.
int32_t ReadId(const JsonValue& token, const BytePairModel& model, int64_t& next_id) {
  const std::optional<int32_t> known = model.Find(token.Get("content").String());
  const int64_t expected = known ? *known : next_id++;
  const int32_t id = ReadTokenId(token.Get("id"));
  if (id != expected) {
    throw token.Get("id").Bad("is ", id, ", but the tokenizers library would use ", expected);
  }
  return id;
}

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordCharacter(CodeOf(BackCharacter(text.substr(0, begin))))) ||
         (end < text.size() && IsWordCharacter(CodeOf(FrontCharacter(text.substr(end)))));
}

// Returns the start of the white space that ends at `position`, or `limit` if that is later.
size_t SkipSpaceBackward(std::string_view text, size_t position, size_t limit) {
  while (position > limit) {
    const std::string_view character = BackCharacter(text.substr(0, position));
    if (!IsWhiteSpace(CodeOf(character))) break;
    position -= character.size();
  }
  return std::max(position, limit);
}

size_t SkipSpaceForward(std::string_view text, size_t position) {
  while (position < text.size()) {
    const std::string_view character = FrontCharacter(text.substr(position));
    if (!IsWhiteSpace(CodeOf(character))) break;
    position += character.size();
  }
  return position;
}

}  // namespace

AddedTokens::AddedTokens(const JsonValue& tokenizer, const BytePairModel& model,
                         const Normalizer& normalizer)
    : place_(tokenizer.Find("added_tokens").value_or(tokenizer)) {
  const std::optional<JsonValue> list = tokenizer.Find("added_tokens");
  if (!list) return;
  const std::vector<JsonValue> items = list->Items();
  size_t raw_bytes = 0;
  for (const JsonValue& item : items) CountBytes(item, item.Get("content").String(), raw_bytes);

  TextBudget budget(raw_bytes);
  size_t spelt_bytes = 0;
  int64_t next_id = model.size();
  std::set<std::string> contents;
  std::set<std::string> normalized_spellings;
  for (const JsonValue& item : items) {
    const std::string content = item.Get("content").String();
    if (content.empty()) continue;
    if (!contents.insert(content).second) {
      throw item.Bad('"', Printable(content, 60), "\" is listed twice");
    }
    const bool is_normalized = item.Get("normalized").Bool();
    const std::string spelling = is_normalized ? normalizer.Apply(content, budget) : content;
    CountBytes(item, spelling, spelt_bytes);
    if (spelling.empty() || (is_normalized && !normalized_spellings.insert(spelling).second)) {
      throw item.Bad("the normalizer makes it empty, or equal to another added token");
    }
    const int32_t id = ReadId(item, model, next_id);
    if (!spellings_.emplace(id, spelling).second) throw item.Bad("the id ", id, " is used twice");
    Group& group = is_normalized ? normalized_ : raw_;
    group.tokens.push_back({.id = id,
                            .is_single_word = item.Get("single_word").Bool(),
                            .strips_left = item.Get("lstrip").Bool(),
                            .strips_right = item.Get("rstrip").Bool()});
  }
  Index(raw_);
  Index(normalized_);
}

void AddedTokens::Index(Group& group) const {
  std::vector<std::string_view> strings;
  strings.reserve(group.tokens.size());
  for (const Token& token : group.tokens) strings.emplace_back(spellings_.at(token.id));
  group.finder = StringFinder(strings);
}

// The matches are found before any white space is stripped, as in the library. So a token that is
// itself white space may lie inside the space that the previous token stripped. It still counts.
std::vector<AddedTokens::Piece> AddedTokens::Cut(std::string_view text, Pass pass) const {
  const Group& group = pass == Pass::kRaw ? raw_ : normalized_;
  std::vector<Piece> pieces;
  size_t done = 0;
  size_t space_end = 0;  // This is kept so that no run of white space is scanned twice.
  const auto add_text_before = [&](size_t end) {
    if (done < end) pieces.push_back({std::nullopt, text.substr(done, end - done), done == 0});
  };
  for (auto [begin, end, index] : group.finder.FindAll(text)) {
    const Token& token = group.tokens[index];
    if (token.is_single_word && TouchesWord(text, begin, end)) continue;
    if (token.strips_left) begin = SkipSpaceBackward(text, begin, done);
    if (token.strips_right) end = space_end = SkipSpaceForward(text, std::max(end, space_end));
    if (begin > end) {
      throw place_.Bad("in this text, the lstrip token ", token.id, " lies inside white space that",
                       " an rstrip token has taken; the tokenizers library cannot encode that");
    }
    add_text_before(begin);
    if (begin < end) pieces.push_back({.id = token.id});
    done = end;
  }
  add_text_before(text.size());
  return pieces;
}

const std::string* AddedTokens::Spelling(int32_t id) const {
  const auto found = spellings_.find(id);
  return found == spellings_.end() ? nullptr : &found->second;
}

}  // namespace reprofarm
