// From symptoms to findings: one for each cause, joined to the findings of earlier runs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/verdict/follow_ups.h"

namespace reprofarm {

struct Findings {
  std::vector<v1::Finding> list;
  // The id of each finding's diagnosis, by finding id.
  std::map<std::string, int64_t> diagnosis_of;
  std::vector<FollowUp> follow_ups;
};

// Makes one finding for each cause, and sets `fails` in the cases that fail.
Findings MakeFindings(const Evidence& evidence, const std::vector<Symptom>& symptoms,
                      std::vector<CaseResults>& cases);

}  // namespace reprofarm
