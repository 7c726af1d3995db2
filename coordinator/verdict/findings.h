// From symptoms to findings: one for each cause, joined to the findings of earlier runs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/verdict/follow_ups.h"

namespace reprofarm {

struct Findings {
  std::vector<v1::Finding> list;
  std::map<std::string, int64_t> diagnosis_of;  // By a finding's id: the one that explains it.
  std::vector<FollowUp> follow_ups;
};

// Also marks the files whose cases fail.
Findings DrawFindings(const Evidence& evidence, const std::vector<Symptom>& symptoms,
                      std::vector<CaseResults>& files);

}  // namespace reprofarm
