// Whom the failing findings blame, in words that put the devices before the cases.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "proto/report.pb.h"

namespace reprofarm {

using FindingField = google::protobuf::RepeatedPtrField<v1::Finding>;

// Such as "1 of 4 devices is wrong: c". There is one for each way of failing, the gravest first.
std::vector<std::string> BlameHeadlines(const FindingField& findings, int64_t devices);

// Tells the cases that fail because of a few devices from those on which the fleet is split.
class CaseBlame {
 public:
  explicit CaseBlame(const v1::Report& report);

  // The devices that fail the case, if two or more others gave results and all of those agree.
  // Otherwise it is empty.
  std::set<std::string> Culprits(const v1::CaseReport& case_report) const;

 private:
  std::map<std::string, std::vector<const v1::Finding*>> failing_;  // By the case's name.
};

}  // namespace reprofarm
