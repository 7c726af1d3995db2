#include "coordinator/findings/suspects.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "proto/locations.h"
#include "report/advice.h"

namespace reprofarm {
namespace {

std::set<std::string> CardsIn(const v1::Finding& finding) {
  std::set<std::string> cards;
  for (const v1::Suspect& suspect : finding.suspects()) {
    if (!suspect.has_cleared()) cards.insert(suspect.card());
  }
  return cards;
}

bool HasAllOf(const auto& all, const auto& some) {
  return std::ranges::includes(std::set(all.begin(), all.end()),
                               std::set(some.begin(), some.end()));
}

}  // namespace

v1::Topic TopicOf(v1::FindingKind kind) {
  if (kind == v1::FINDING_KIND_DEVICE_ERROR) return v1::TOPIC_ERRORS;
  if (kind == v1::FINDING_KIND_SLOW_DEVICE) return v1::TOPIC_SPEED;
  return kind == v1::FINDING_KIND_INPUT_MISMATCH ? v1::TOPIC_INPUTS : v1::TOPIC_OUTPUTS;
}

bool HaveSameTopicAndScope(const v1::Finding& first, const v1::Finding& second) {
  if (first.topic() != second.topic()) return false;
  return first.topic() == v1::TOPIC_SPEED ||
         (first.command() == second.command() && IsAboutALibrary(first) == IsAboutALibrary(second));
}

// A finding's suspects are sorted by device id.
const v1::Suspect* FindSuspect(const v1::Finding& finding, const std::string& device_id) {
  const auto found =
      std::ranges::lower_bound(finding.suspects(), device_id, {}, &v1::Suspect::device_id);
  return found != finding.suspects().end() && found->device_id() == device_id ? &*found : nullptr;
}

int64_t CleanExecutionsNeeded(int64_t wrong, int64_t executions) {
  constexpr double kChanceOfAMiss = 0.001;
  if (wrong <= 0 || wrong >= executions) return 1;
  const double rate = static_cast<double>(wrong) / static_cast<double>(executions);
  return static_cast<int64_t>(std::ceil(std::log(kChanceOfAMiss) / std::log1p(-rate)));
}

v1::Suspect CombineSuspects(const v1::Suspect& earlier, v1::Suspect later) {
  later.set_is_blamed(later.is_blamed() || earlier.is_blamed());
  later.set_is_proved(later.is_proved() || earlier.is_proved());
  later.set_is_own_fault(later.is_own_fault() || earlier.is_own_fault());
  if (earlier.has_locations()) MergeLocations(*later.mutable_locations(), earlier.locations());
  if (earlier.clean_executions_needed() >= later.clean_executions_needed()) {
    later.set_case_(earlier.case_());
    later.set_case_id(earlier.case_id());
    later.set_wrong(earlier.wrong());
    later.set_executions(earlier.executions());
    later.set_clean_executions_needed(earlier.clean_executions_needed());
  }
  return later;
}

void BindWaiver(const v1::Finding& finding, v1::Waiver& waiver) {
  const std::set<std::string> cards = CardsIn(finding);
  waiver.mutable_cards()->Assign(cards.begin(), cards.end());
  *waiver.mutable_subjects() = finding.subjects();
  *waiver.mutable_kinds() = finding.kinds();
  *waiver.mutable_arithmetics() = finding.arithmetics();
  *waiver.mutable_units() = finding.units();
}

bool WaiverCovers(const v1::Finding& waived, const v1::Finding& shown) {
  if (!waived.has_waiver() || waived.devices().empty() != shown.devices().empty()) return false;
  const v1::Waiver& waiver = waived.waiver();
  // Subjects are ignored for cards' own faults: a card that ran with no peer has a new subject.
  const bool is_about_cards_alone =
      std::ranges::all_of(shown.suspects(), &v1::Suspect::is_own_fault);
  return HasAllOf(waiver.cards(), CardsIn(shown)) && HasAllOf(waiver.kinds(), shown.kinds()) &&
         HasAllOf(waiver.arithmetics(), shown.arithmetics()) &&
         HasAllOf(waiver.units(), shown.units()) &&
         (is_about_cards_alone || HasAllOf(waiver.subjects(), shown.subjects()));
}

}  // namespace reprofarm
