// What the open findings of earlier runs mean for this run, and what this run means for them.
#pragma once

#include <string>
#include <vector>

#include "coordinator/verdict/symptom.h"
#include "coordinator/verdict/witness_rule.h"

namespace reprofarm {

// A device of the roster whose card another run has proved faulty. It points into the Evidence.
struct OpenFault {
  const RosterDevice* witness;
  const v1::Finding* finding;
  const v1::Suspect* suspect;
};

// A fault that a card shared with its environment does not follow it into another.
std::vector<OpenFault> FindOpenFaults(const Evidence& evidence);

// How one suspect of an open finding fared in this run.
struct Retest {
  std::string finding;
  std::string device_id;
  // Whether it showed a like symptom (see HaveSameTopicAndScope). Its clean executions then start
  // at zero.
  bool has_relapsed = false;
  int64_t clean_executions = 0;
  std::string why_cleared;  // Empty unless this run closes the finding for the device.
};

// `shown` are this run's findings, and `rules` has one entry for each case.
std::vector<Retest> FindRetests(const Evidence& evidence, const std::vector<CaseResults>& cases,
                                const std::vector<WitnessRule>& rules,
                                const std::vector<v1::Finding>& shown);

}  // namespace reprofarm
