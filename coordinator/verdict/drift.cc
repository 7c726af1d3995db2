#include "coordinator/verdict/drift.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "base/text.h"
#include "coordinator/verdict/device_results.h"
#include "proto/cases/case.h"
#include "proto/cases/case_kind.h"
#include "report/sentences/coverage.h"

namespace reprofarm {
namespace {

using DigestsByVariation = std::map<int, Digest>;

// The device that represents an architecture.
struct Representative {
  std::string name;
  DigestsByVariation digests;
};

DigestsByVariation FirstDigests(const CaseWork& work) {
  DigestsByVariation digests;
  for (const Attempt& attempt : work.attempts) {
    if (attempt.is_rerun) continue;
    if (!IsClean(attempt.outcome)) continue;
    const Digest& digest = attempt.outcome.digests(0).digest();
    Digest& kept = digests[attempt.variation];
    if (kept.empty() || digest < kept) kept = digest;
  }
  return digests;
}

// Among the devices that finished the most variations, picks one with the commonest results.
std::map<std::string, Representative> ChooseRepresentatives(const Evidence& evidence,
                                                            int case_index) {
  std::map<std::string, std::map<DigestsByVariation, std::set<std::string>>> names;
  for (const RosterDevice& witness : evidence.witnesses) {
    const DigestsByVariation digests = FirstDigests(witness.cases[case_index]);
    if (!digests.empty()) names[witness.architecture][digests].insert(witness.name);
  }
  std::map<std::string, Representative> chosen;
  for (const auto& [architecture, by_digests] : names) {
    const auto best = std::ranges::min_element(by_digests, {}, [](const auto& entry) {
      return std::tuple(-std::ssize(entry.first), -std::ssize(entry.second), *entry.second.begin());
    });
    chosen[architecture] = {.name = *best->second.begin(), .digests = best->first};
  }
  return chosen;
}

// Gathers the differences between one transcript and others, of either tokens or logits.
class DifferenceCounter {
 public:
  template <typename Steps>
  void Compare(int prompt, const Steps& a, const Steps& b) {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    if (in_a == a.end() && in_b == b.end()) return;
    const int64_t step = (in_a - a.begin()) + 1;
    if (prompts_.empty() || step < first_step_) first_step_ = step;
    prompts_.insert(prompt);
  }

  v1::Difference Total() const {
    v1::Difference difference;
    difference.set_prompts(std::ssize(prompts_));
    difference.set_first_step(first_step_);
    return difference;
  }

 private:
  std::set<int> prompts_;
  int64_t first_step_ = 0;
};

class DriftMeter {
 public:
  DriftMeter(const v1::SuiteCase& suite_case, const TranscriptLookup& lookup)
      : suite_case_(suite_case), lookup_(lookup) {
    const v1::Case& spec = suite_case.spec();
    blank_.set_case_(CaseName(spec));
    blank_.set_case_id(CaseId(spec));
    blank_.set_arithmetic(spec.arithmetic());
    blank_.set_prompts(spec.model().prompts_size());
  }

  v1::Drift AcrossVariations(const std::string& architecture, const Representative& device) const {
    v1::Drift drift = blank_;
    drift.set_across(v1::DRIFT_AXIS_VARIATIONS);
    drift.set_within(architecture);
    drift.add_devices(device.name);
    std::set<Digest> digests;
    for (const auto& [variation, digest] : device.digests) {
      drift.add_compared(VariationName(suite_case_.variations(variation)));
      digests.insert(digest);
    }
    CountDifferences(digests, drift);
    return drift;
  }

  v1::Drift AcrossArchitectures(int variation,
                                const std::map<std::string, Representative>& chosen) const {
    v1::Drift drift = blank_;
    drift.set_across(v1::DRIFT_AXIS_ARCHITECTURES);
    drift.set_within(VariationName(suite_case_.variations(variation)));
    std::set<Digest> digests;
    for (const auto& [architecture, device] : chosen) {
      if (!device.digests.contains(variation)) continue;
      drift.add_compared(architecture);
      drift.add_devices(device.name);
      digests.insert(device.digests.at(variation));
    }
    CountDifferences(digests, drift);
    return drift;
  }

 private:
  // Where any two results differ, one of them differs from the first, so each is compared with that
  // alone. Equal digests need no transcript.
  void CountDifferences(const std::set<Digest>& digests, v1::Drift& drift) const {
    DifferenceCounter tokens;
    DifferenceCounter logits;
    std::optional<v1::Transcript> first;
    for (auto digest = digests.begin(); digests.size() > 1 && digest != digests.end(); ++digest) {
      std::optional<v1::Transcript> transcript = lookup_(*digest);
      if (!transcript || transcript->continuations_size() != drift.prompts()) {
        drift.set_why_no_detail(WhyNoTranscript());
        return;
      }
      if (!first) {
        first = std::move(transcript);
        continue;
      }
      for (int prompt = 0; prompt < drift.prompts(); ++prompt) {
        const v1::Continuation& a = first->continuations(prompt);
        const v1::Continuation& b = transcript->continuations(prompt);
        tokens.Compare(prompt, a.tokens(), b.tokens());
        logits.Compare(prompt, a.fingerprints(), b.fingerprints());
      }
    }
    *drift.mutable_tokens() = tokens.Total();
    *drift.mutable_logits() = logits.Total();
  }

  std::string WhyNoTranscript() const {
    if (KindOf(suite_case_.spec()).HasTranscript(suite_case_.spec()))
      return sentences::kTokensMissing;
    return sentences::TooLargeForDetail();
  }

  const v1::SuiteCase& suite_case_;
  const TranscriptLookup& lookup_;
  v1::Drift blank_;
};

}  // namespace

bool IsTranscriptOf(const v1::Transcript& transcript, const Digest& digest) {
  Sha256 whole;
  for (const v1::Continuation& continuation : transcript.continuations()) {
    if (continuation.tokens_size() != continuation.fingerprints_size()) return false;
    std::string steps;
    for (int step = 0; step < continuation.tokens_size(); ++step) {
      steps += BytesOf(std::span(&continuation.tokens()[step], 1));
      steps += BytesOf(std::span(&continuation.fingerprints()[step], 1));
    }
    whole.Add(Sha256::Of(steps));
  }
  return whole.Finish() == digest;
}

std::vector<v1::Drift> MeasureDrift(const Evidence& evidence, const TranscriptLookup& lookup) {
  std::vector<v1::Drift> entries;
  for (int index = 0; index < evidence.suite.cases_size(); ++index) {
    const v1::SuiteCase& suite_case = evidence.suite.cases(index);
    if (!KindOf(suite_case.spec()).GeneratesTokens()) continue;
    const DriftMeter meter(suite_case, lookup);
    const std::map<std::string, Representative> chosen = ChooseRepresentatives(evidence, index);
    for (const auto& [architecture, device] : chosen) {
      entries.push_back(meter.AcrossVariations(architecture, device));
    }
    for (int variation = 0; variation < suite_case.variations_size(); ++variation) {
      entries.push_back(meter.AcrossArchitectures(variation, chosen));
    }
  }
  std::erase_if(entries, [](const v1::Drift& drift) { return drift.compared_size() < 2; });
  return entries;
}

}  // namespace reprofarm
