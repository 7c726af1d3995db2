#include "coordinator/verdict/follow_ups.h"

#include <algorithm>
#include <tuple>

#include "proto/environment.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxRerunSuspects = 8;

// One answer that a device gave in one variation.
struct GivenAnswer {
  const DeviceResults* results;
  int variation;
  Answer answer;

  RerunTarget ToRerunTarget() const {
    return {.device = results->witness->device, .variation = variation};
  }
};

std::vector<GivenAnswer> AnswersGivenBy(const ResultsList& devices) {
  std::vector<GivenAnswer> given;
  for (const DeviceResults* results : devices) {
    for (const auto& [variation, answers] : results->by_variation) {
      for (const Answer& answer : answers) given.push_back({results, variation, answer});
    }
  }
  return given;
}

// Returns one answer for each suspect. Those likeliest to be wrong and to recur come first.
std::vector<GivenAnswer> RankSuspects(const Symptom& symptom) {
  std::map<Answer, int64_t> executions;
  for (const DeviceResults* results : symptom.comparison->compared) {
    for (const auto& [answer, count] : results->answers) executions[answer] += count;
  }
  const bool is_about_outputs = symptom.topic == v1::TOPIC_OUTPUTS;
  std::vector<GivenAnswer> given =
      AnswersGivenBy(symptom.blamed.empty() ? symptom.undecided : symptom.blamed);
  std::ranges::sort(given, {}, [&](const GivenAnswer& it) {
    const DeviceResults& results = *it.results;
    return std::tuple(!results.work->has_kept, is_about_outputs ? 0 : it.variation,
                      it.answer == symptom.comparison->consensus.answer, executions[it.answer],
                      results.witness->name, it.variation, it.answer);
  });
  std::set<const DeviceResults*> seen;
  std::erase_if(given, [&](const GivenAnswer& it) {
    const bool is_at_hand = it.results->witness->connected || it.results->work->has_kept;
    return !is_at_hand || !seen.insert(it.results).second;
  });
  given.resize(std::min(given.size(), kMaxRerunSuspects));
  return given;
}

// Prefers a steady, fast device that gave the answer that stands, in the suspect's variation.
std::optional<GivenAnswer> ChoosePeer(const Symptom& symptom, const GivenAnswer& suspect) {
  const ResultsList& among =
      symptom.undecided.empty() ? symptom.comparison->compared : symptom.undecided;
  std::vector<GivenAnswer> given = AnswersGivenBy(among);
  std::erase_if(given, [&](const GivenAnswer& it) {
    return it.answer == suspect.answer || !it.results->witness->connected ||
           it.results->inputs != suspect.results->inputs;
  });
  if (given.empty()) return std::nullopt;
  return std::ranges::min(given, {}, [&](const GivenAnswer& it) {
    const RosterDevice& witness = *it.results->witness;
    const bool is_other_variation =
        symptom.kind == v1::FINDING_KIND_VARIATION_DIVERGENCE && it.results == suspect.results;
    return std::tuple(it.answer != symptom.comparison->consensus.answer, it.results->IsUnstable(),
                      !is_other_variation, it.variation != suspect.variation,
                      !IsGpu(witness.architecture), witness.architecture.ends_with("scalar"),
                      witness.name, it.variation, it.answer);
  });
}

}  // namespace

FollowUp PlanFollowUp(const Symptom& symptom, bool wants_diagnosis) {
  FollowUp follow_up{.case_index = symptom.case_index};
  const std::vector<GivenAnswer> suspects = RankSuspects(symptom);
  if (suspects.empty() || symptom.kind == v1::FINDING_KIND_DEVICE_ERROR) return follow_up;
  for (const GivenAnswer& suspect : suspects) {
    if (suspect.results->witness->connected) follow_up.reruns.push_back(suspect.ToRerunTarget());
  }
  if (symptom.topic != v1::TOPIC_OUTPUTS) return follow_up;

  const GivenAnswer& suspect = suspects.front();
  const std::optional<GivenAnswer> peer = ChoosePeer(symptom, suspect);
  if (peer) follow_up.reruns.push_back(peer->ToRerunTarget());
  follow_up.has_kept = suspect.results->work->has_kept;
  follow_up.is_steady = suspect.results->answers.size() == 1;
  if (!wants_diagnosis || (!peer && !follow_up.has_kept)) return follow_up;
  follow_up.suspect = suspect.ToRerunTarget();
  if (peer && suspect.results->witness->connected) follow_up.peer = peer->ToRerunTarget();
  return follow_up;
}

}  // namespace reprofarm
