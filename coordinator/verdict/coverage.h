// What was expected, what ran, and whether that is enough for a pass.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "coordinator/verdict/groups.h"

namespace reprofarm {

class CoverageCounter {
 public:
  explicit CoverageCounter(const Evidence& evidence) : evidence_(evidence) {}

  // Takes one testimony for each witness, and their groups if the case is judged by group. Returns
  // whether the case has the witnesses that it needs.
  bool AddCase(int case_index, const std::vector<const Testimony*>& testimonies,
               const std::vector<Group>& groups);

  // Of the cases added so far.
  bool meets_requirements() const { return meets_requirements_; }
  bool has_two_witnesses() const { return has_two_witnesses_; }
  v1::Coverage Finish() const;

 private:
  // Cases by device and reason.
  using Gaps = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

  // The devices that finished one case: how many, and of which architectures.
  struct Tally {
    int64_t devices = 0;
    std::set<std::string> architectures;

    void Add(const Witness& witness);
  };

  void AddTestimony(const Testimony& testimony, const v1::Case& spec, const std::string& case_name);
  void AddExecutions(const Testimony& testimony);
  // Returns the devices that finished with a result that no other device could be compared with.
  std::set<const Witness*> AddGroups(const std::vector<Group>& groups,
                                     const std::string& case_name);
  // Why a case lacks witnesses, or misses [require]; each to be followed by the cases' names.
  std::vector<std::string> WitnessShortfalls(int case_index, const Tally& finished,
                                             const Tally& witnessed) const;
  std::vector<std::string> RequirementShortfalls(const v1::Case& spec, const Tally& tally,
                                                 std::string_view did) const;
  void AddRosterShortfalls(v1::Coverage& coverage) const;
  std::string WhyMissing(const Testimony& testimony) const;

  const Evidence& evidence_;
  v1::Coverage counts_;
  Gaps missing_;
  Gaps not_expected_;
  Gaps retried_;
  Gaps unwitnessed_;
  std::map<std::string, std::vector<std::string>> cases_by_shortfall_;
  bool meets_requirements_ = true;
  bool has_two_witnesses_ = true;
};

}  // namespace reprofarm
