// Judges a run: from its evidence to its verdict, findings, coverage and follow-ups.
#pragma once

#include "coordinator/findings/findings.h"
#include "coordinator/findings/open_faults.h"

namespace reprofarm {

struct Judgement {
  v1::Report report;  // It lacks `run`, `devices` and `drift`.
  // Whether every case has what [require] asks for, and whether no result lacks a second witness.
  bool meets_requirements = false;
  bool has_two_witnesses = false;
  // What to run next, the most useful first.
  std::vector<FollowUp> follow_ups;
  // The id of each finding's diagnosis, by finding id.
  std::map<std::string, int64_t> diagnosis_of;
  std::vector<Retest> retests;
};

// A pure function, in which the order of the witnesses and of their results does not matter. A
// finding outranks missing evidence, and a run that is still open never passes.
Judgement Judge(const Evidence& evidence);

}  // namespace reprofarm
