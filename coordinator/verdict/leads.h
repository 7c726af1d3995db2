// What more the farm could run to confirm a symptom and to narrow it down.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// One variation of the lead's case on one device.
struct Seat {
  int64_t device = 0;
  int variation = 0;

  bool operator==(const Seat&) const = default;
};

struct Lead {
  int case_index = 0;
  std::vector<Seat> reruns;
  // For an inquiry, if one is wanted. The peer gave another answer, and may be the same device.
  std::optional<Seat> suspect;
  std::optional<Seat> peer;
  bool has_kept = false;  // Whether the suspect's worker kept a differing output.
};

// Only connected devices are given seats, unless one has kept an output.
Lead FollowUp(const Symptom& symptom, bool wants_inquiry);

}  // namespace reprofarm
