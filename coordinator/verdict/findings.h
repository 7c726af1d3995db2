// From symptoms to findings: one for each cause, joined to the findings of earlier runs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/verdict/leads.h"

namespace reprofarm {

struct Findings {
  std::vector<v1::Finding> list;
  std::map<std::string, int64_t> inquest_of;  // By a finding's id: the one that explains it.
  std::vector<Lead> leads;
};

// Also marks the files whose cases fail.
Findings DrawFindings(const Evidence& evidence, const std::vector<Symptom>& symptoms,
                      std::vector<CaseFile>& files);

}  // namespace reprofarm
