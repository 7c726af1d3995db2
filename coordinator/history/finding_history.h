// The list of findings, as runs add to it, confirm it and clear it. A run may enter its findings
// many times: while it lasts, at its end, and after a late result. Only what is new counts.
#pragma once

#include <vector>

#include "coordinator/store/store.h"
#include "coordinator/verdict/judge.h"

namespace reprofarm {

struct FindingChanges {
  std::vector<v1::Finding> opened;
  std::vector<v1::Finding> spread;  // Earlier runs' findings that now blame another device.
  std::vector<v1::Finding> closed;
  std::vector<v1::Finding> withdrawn;  // Announced by this run, whose later results undid them.
};

StoredFinding WithDiagnosis(const v1::Finding& finding, const Judgement& judgement);

// Enters `shown` in the list of findings, in place of what the run has announced so far.
FindingChanges EnterFindings(Store& store, int64_t run, const std::vector<StoredFinding>& shown,
                             Time now);

// Counts a run's clean executions, once, and closes the findings whose devices are all cleared.
void EnterRetests(Store& store, const std::vector<Retest>& retests, Time now,
                  FindingChanges& changes);

// Updates `devices`, `fails` and `next_step` from the finding's other fields. If no suspect is left
// to clear, it closes the finding with `note`.
void RefreshFinding(v1::Finding& finding, const v1::Note& note);

}  // namespace reprofarm
