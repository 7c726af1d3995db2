// The list of findings, as runs add to it, confirm it and clear it. A run may enter its findings
// many times: while it lasts, at its end, and after a late result. Only what is new counts.
#pragma once

#include <vector>

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

struct FindingChanges {
  std::vector<v1::Finding> opened;
  std::vector<v1::Finding> spread;  // Of earlier runs, which now blame another device.
  std::vector<v1::Finding> closed;
  std::vector<v1::Finding> withdrawn;  // Announced by this run, whose later results undid them.
};

StoredFinding WithDiagnosis(const v1::Finding& finding, const Judgement& judgement);

// Enters `shown`, which takes the place of what the run has announced so far.
FindingChanges EnterFindings(Store& store, int64_t run, const std::vector<StoredFinding>& shown,
                             Time now);

// Counts a run's clean executions, once, and closes the findings whose devices are all cleared.
void EnterRetests(Store& store, const std::vector<Retest>& retests, Time now,
                  FindingChanges& changes);

// Brings `devices`, `fails` and `next_step` in line with the rest. With no suspect left to clear,
// closes the finding with `note`.
void Settle(v1::Finding& finding, const v1::Note& note);

}  // namespace reprofarm
