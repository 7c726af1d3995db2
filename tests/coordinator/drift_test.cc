#include "coordinator/verdict/drift.h"

#include "kernels/arithmetic.h"
#include "model/engine/generation.h"
#include "report/report_text.h"
#include "tests/coordinator/fixtures.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// A word for each prompt and a letter for each step. A capital is the same token as its small
// letter, from other logits.
v1::Transcript TranscriptOf(const std::vector<std::string>& words) {
  v1::Transcript transcript;
  for (const std::string& word : words) {
    v1::Continuation& continuation = *transcript.add_continuations();
    for (const char letter : word) {
      continuation.add_tokens(std::tolower(letter));
      continuation.add_fingerprints(letter);
    }
  }
  return transcript;
}

// A model case with three prompts and three variations.
class DriftTest : public testing::Test {
 protected:
  // The name's first letter is the architecture. Letter i is the digest of variation i.
  void Say(const std::string& name, std::string_view letters) {
    CaseWork work{.assigned = true};
    for (int i = 0; i < std::ssize(letters); ++i) {
      work.attempts.push_back({.variation = i, .outcome = Answers(letters.substr(i, 1))});
    }
    evidence_.witnesses.push_back(
        {.name = name, .architecture = name.substr(0, 1), .cases = {work}});
  }

  v1::Report Measure() {
    const auto lookup = [&](const Digest& digest) -> std::optional<v1::Transcript> {
      ++lookups_;
      if (!transcripts_.contains(digest[0])) return std::nullopt;
      return TranscriptOf(transcripts_.at(digest[0]));
    };
    v1::Report report;
    for (const v1::Drift& drift : MeasureDrift(evidence_, lookup)) *report.add_drift() = drift;
    return report;
  }

  // The rows of the drift table, without the case's name.
  std::vector<std::string> Rows() {
    std::vector<std::string> rows;
    for (const std::vector<std::string>& row : TabulateDrift(Measure()).rows) {
      rows.push_back(Join(std::span(row).subspan(1), "|"));
    }
    return rows;
  }

  v1::Suite& suite() { return evidence_.suite; }
  int lookups() const { return lookups_; }

 private:
  Evidence evidence_{.suite = ModelSuiteOf("layercast", 3, 3)};
  std::map<char, std::vector<std::string>> transcripts_ = {{'A', {"abcd", "efgh", "ijkl"}},
                                                           {'B', {"aBcd", "efgh", "ijkl"}},
                                                           {'C', {"abcd", "efGx", "ijkl"}},
                                                           {'D', {"abcd", "efgh", "ij"}}};
  int lookups_ = 0;
};

TEST_F(DriftTest, APromptDiffersIfAnyTwoVariationsPartOnIt) {
  Say("a1", "ABC");
  EXPECT_THAT(Rows(), ElementsAre("3 variations on a|3|1 (33%)|4|2 (67%)|2"));
}

TEST_F(DriftTest, ArchitecturesAreComparedInEachVariationThatTheyShare) {
  Say("a1", "AAA");
  Say("b1", "AB");
  EXPECT_THAT(
      Rows(),
      ElementsAre("3 variations on a|3|0 (0%)|-|0 (0%)|-", "2 variations on b|3|0 (0%)|-|1 (33%)|2",
                  "a, b at batch 1|3|0 (0%)|-|0 (0%)|-", "a, b at batch 2|3|0 (0%)|-|1 (33%)|2"));
}

TEST_F(DriftTest, ASequenceThatEndsEarlyDiffersFromThere) {
  Say("a1", "AD");
  EXPECT_THAT(Rows(), ElementsAre("2 variations on a|3|1 (33%)|3|1 (33%)|3"));
}

TEST_F(DriftTest, OneTypicalDeviceStandsForAnArchitectureOfAnySize) {
  Say("a0", "CCC");
  for (int i = 1000; i < 3000; ++i) Say(Cat('a', i), i < 2500 ? "A" : "AAB");
  const v1::Report report = Measure();
  ASSERT_EQ(report.drift_size(), 1);
  EXPECT_THAT(report.drift(0).devices(), ElementsAre("a2500"));
  EXPECT_EQ(lookups(), 2);
}

TEST_F(DriftTest, ACaseTooLargeForDetailSaysSoAndNeverReadsAsZero) {
  suite().mutable_cases(0)->mutable_spec()->mutable_model()->set_new_tokens(kMaxTranscriptSteps);
  Say("a1", "XX");
  EXPECT_THAT(Rows(), ElementsAre("2 variations on a|3|0 (0%)|-|0 (0%)|-"));
  Say("a0", "XY");
  EXPECT_THAT(Rows(), ElementsAre("2 variations on a|3|unknown|?|unknown|?"));
  EXPECT_FALSE(Measure().drift(0).has_tokens());
  EXPECT_THAT(TabulateDrift(Measure()).notes, ElementsAre(HasSubstr("too large to compare")));
}

TEST_F(DriftTest, OrderedAloneIsTabulatedOnlyIfItDiffers) {
  suite() = ModelSuiteOf(kDefaultArithmetic, 3, 3);
  Say("a1", "AAA");
  EXPECT_EQ(Measure().drift_size(), 1);
  EXPECT_THAT(Rows(), IsEmpty());
  Say("b1", "B");
  EXPECT_THAT(Rows(), SizeIs(2));
}

TEST_F(DriftTest, RowsOfZerosDoNotCrowdOutADifference) {
  suite() = ModelSuiteOf("layercast", 3, 100);
  Say("a1", std::string(100, 'A'));
  Say("b1", std::string(99, 'A') + 'B');
  EXPECT_THAT(Rows(), SizeIs(42));
  EXPECT_THAT(Rows().back(), HasSubstr("at batch 100|3|0 (0%)|-|1 (33%)"));
  EXPECT_THAT(TabulateDrift(Measure()).notes, ElementsAre(HasSubstr("60 more rows")));
}

TEST(TranscriptTest, IsAcceptedOnlyForTheDigestThatAnAgentComputes) {
  const Generation generation{.sequences = {{.tokens = {'a', 'b'}, .fingerprints = {'a', 'B'}},
                                            {.tokens = {'c'}, .fingerprints = {'c'}}}};
  const Digest digest = generation.CombinedDigest();
  EXPECT_TRUE(IsTranscriptOf(TranscriptOf({"aB", "c"}), digest));
  EXPECT_FALSE(IsTranscriptOf(TranscriptOf({"ab", "c"}), digest));
  EXPECT_FALSE(IsTranscriptOf(TranscriptOf({"a", "Bc"}), digest));
  v1::Transcript ragged = TranscriptOf({"aB", "c"});
  ragged.mutable_continuations(0)->add_tokens(1);
  EXPECT_FALSE(IsTranscriptOf(ragged, digest));
}

}  // namespace
}  // namespace reprofarm
