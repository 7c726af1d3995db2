#include "coordinator/verdict/leads.h"

#include <algorithm>
#include <tuple>

namespace reprofarm {
namespace {

constexpr size_t kMaxRerunSuspects = 8;

// One answer that a device gave in one variation.
struct Statement {
  const Testimony* testimony;
  int variation;
  Answer answer;

  Seat ToSeat() const { return {.device = testimony->witness->device, .variation = variation}; }
};

std::vector<Statement> StatementsOf(const Testimonies& testimonies) {
  std::vector<Statement> statements;
  for (const Testimony* testimony : testimonies) {
    for (const auto& [variation, answers] : testimony->by_variation) {
      for (const Answer& answer : answers) statements.push_back({testimony, variation, answer});
    }
  }
  return statements;
}

// The likeliest to be wrong and to show it again come first, one for each device.
std::vector<Statement> RankSuspects(const Symptom& symptom) {
  std::map<Answer, int64_t> executions;
  for (const Testimony* testimony : symptom.hearing->heard) {
    for (const auto& [answer, count] : testimony->answers) executions[answer] += count;
  }
  const bool is_about_outputs = symptom.topic == v1::TOPIC_OUTPUTS;
  std::vector<Statement> statements =
      StatementsOf(symptom.blamed.empty() ? symptom.undecided : symptom.blamed);
  std::ranges::sort(statements, {}, [&](const Statement& it) {
    const Testimony& t = *it.testimony;
    return std::tuple(!t.work->has_kept, is_about_outputs ? 0 : it.variation,
                      it.answer == symptom.hearing->standing.answer, executions[it.answer],
                      t.witness->name, it.variation, it.answer);
  });
  std::set<const Testimony*> seen;
  std::erase_if(statements, [&](const Statement& it) {
    const bool is_at_hand = it.testimony->witness->connected || it.testimony->work->has_kept;
    return !is_at_hand || !seen.insert(it.testimony).second;
  });
  statements.resize(std::min(statements.size(), kMaxRerunSuspects));
  return statements;
}

// Best is a steady device with the answer that stands, in the same variation, and a fast one.
std::optional<Statement> ChoosePeer(const Symptom& symptom, const Statement& suspect) {
  const Testimonies& among = symptom.undecided.empty() ? symptom.hearing->heard : symptom.undecided;
  std::vector<Statement> statements = StatementsOf(among);
  std::erase_if(statements, [&](const Statement& it) {
    return it.answer == suspect.answer || !it.testimony->witness->connected ||
           it.testimony->inputs != suspect.testimony->inputs;
  });
  if (statements.empty()) return std::nullopt;
  return std::ranges::min(statements, {}, [&](const Statement& it) {
    const Witness& witness = *it.testimony->witness;
    const bool is_other_variation =
        symptom.kind == v1::FINDING_KIND_VARIATION_DIVERGENCE && it.testimony == suspect.testimony;
    return std::tuple(it.answer != symptom.hearing->standing.answer, it.testimony->IsUnstable(),
                      !is_other_variation, it.variation != suspect.variation,
                      !witness.architecture.starts_with("sm_"),
                      witness.architecture.ends_with("scalar"), witness.name, it.variation,
                      it.answer);
  });
}

}  // namespace

Lead FollowUp(const Symptom& symptom, bool wants_inquiry) {
  Lead lead{.case_index = symptom.case_index};
  const std::vector<Statement> suspects = RankSuspects(symptom);
  if (suspects.empty() || symptom.kind == v1::FINDING_KIND_DEVICE_ERROR) return lead;
  for (const Statement& suspect : suspects) {
    if (suspect.testimony->witness->connected) lead.reruns.push_back(suspect.ToSeat());
  }
  if (symptom.topic != v1::TOPIC_OUTPUTS) return lead;

  const Statement& suspect = suspects.front();
  const std::optional<Statement> peer = ChoosePeer(symptom, suspect);
  if (peer) lead.reruns.push_back(peer->ToSeat());
  lead.has_kept = suspect.testimony->work->has_kept;
  if (!wants_inquiry || (!peer && !lead.has_kept)) return lead;
  lead.suspect = suspect.ToSeat();
  if (peer && suspect.testimony->witness->connected) lead.peer = peer->ToSeat();
  return lead;
}

}  // namespace reprofarm
