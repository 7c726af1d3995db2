// What was expected, what ran, and whether that is enough for a pass.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "coordinator/verdict/symptom.h"
#include "coordinator/verdict/witness_rule.h"

namespace reprofarm {

class CoverageCounter {
 public:
  explicit CoverageCounter(const Evidence& evidence) : evidence_(evidence) {}

  // If no device of the roster has the hardware for the case, this lists it as not expected of them
  // and returns true. Such a case needs no witness. A vendor's case still needs some GPU.
  bool LeaveOutIfNoDeviceCanRun(const CaseResults& case_results);
  // Returns whether the case has the witnesses that it needs.
  bool AddCase(const CaseResults& case_results, const WitnessRule& rule);

  // These two are about the cases added so far.
  bool meets_requirements() const { return meets_requirements_ && !IsAllCarriedOver(); }
  bool has_two_witnesses() const { return has_two_witnesses_ && added_cases_ > 0; }
  v1::Coverage Finish() const;

 private:
  // The names of cases, by device and reason.
  using Gaps = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

  void AddResults(const DeviceResults& results, const v1::Case& spec, const std::string& case_name);
  void AddExecutions(const DeviceResults& results);
  // These return the devices that finished, with results that a second witness confirmed.
  ResultsList AddWhole(const CaseResults& case_results, const WitnessRule& rule);
  ResultsList AddGroups(const CaseResults& case_results, const WitnessRule& rule,
                        const std::string& case_name);
  // The reasons why a case misses [require]. The cases' names are appended to each later.
  std::vector<std::string> RequirementShortfalls(const v1::Case& spec, const WitnessRule& rule,
                                                 const ResultsList& devices,
                                                 std::string_view did) const;
  void CopyGaps(const Gaps& gaps, google::protobuf::RepeatedPtrField<v1::Gap>& out) const;
  void AddRosterShortfalls(v1::Coverage& coverage) const;
  bool IsAllCarriedOver() const { return counts_.carried_over() > 0 && counts_.ran() == 0; }
  // Whether a case that the device left undone is no longer expected of it.
  bool IsExcused(const DeviceResults& results) const;
  std::string WhyMissing(const DeviceResults& results) const;
  Gaps LeftOut(const std::set<std::string>& roster) const;

  const Evidence& evidence_;
  v1::Coverage counts_;
  Gaps missing_;
  Gaps not_expected_;
  Gaps retried_;
  Gaps unwitnessed_;
  Gaps recent_;
  Gaps left_out_;
  std::map<Gaps::key_type, std::vector<std::string>> logs_;
  std::map<std::string, std::vector<std::string>> cases_by_shortfall_;
  int64_t added_cases_ = 0;
  bool meets_requirements_ = true;
  bool has_two_witnesses_ = true;
};

}  // namespace reprofarm
