// What was expected, what ran, and whether that is enough for a pass.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "coordinator/verdict/testimony.h"

namespace reprofarm {

class CoverageCounter {
 public:
  explicit CoverageCounter(const Evidence& evidence) : evidence_(evidence) {}

  // Takes one testimony for each witness. Returns whether the case has the witnesses that it needs.
  bool AddCase(int case_index, const std::vector<const Testimony*>& testimonies);

  // Of the cases added so far.
  bool meets_requirements() const { return meets_requirements_; }
  bool has_two_witnesses() const { return has_two_witnesses_; }
  v1::Coverage Finish() const;

 private:
  // Cases by device and reason.
  using Gaps = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

  void AddTestimony(const Testimony& testimony, const std::string& case_name);
  std::string WhyMissing(const Testimony& testimony) const;

  const Evidence& evidence_;
  v1::Coverage counts_;
  Gaps missing_;
  Gaps not_expected_;
  Gaps retried_;
  std::map<std::string, std::vector<std::string>> cases_by_shortfall_;
  bool meets_requirements_ = true;
  bool has_two_witnesses_ = true;
};

}  // namespace reprofarm
