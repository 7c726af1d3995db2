// What more the farm could run to confirm a symptom and to narrow it down.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// One variation of the follow-up's case on one device.
struct RerunTarget {
  int64_t device = 0;
  int variation = 0;

  bool operator==(const RerunTarget&) const = default;
};

struct FollowUp {
  int case_index = 0;
  std::vector<RerunTarget> reruns;
  // The two sides of a diagnosis, if one is wanted. The peer may be the suspect's own device.
  std::optional<RerunTarget> suspect;
  std::optional<RerunTarget> peer;
  bool has_kept = false;  // Whether the suspect's worker captured a differing output.
  // Whether the suspect gave one digest throughout, so that a peer shows more than its own capture.
  bool is_steady = false;
};

// Only connected devices are rerun. An absent one can be the suspect if it captured an output.
FollowUp PlanFollowUp(const Symptom& symptom, bool wants_diagnosis);

}  // namespace reprofarm
