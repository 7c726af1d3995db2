#include "proto/conditions.h"

#include <algorithm>
#include <set>

namespace reprofarm {

void MergeConditions(v1::Conditions& all, const v1::Conditions& more) {
  const v1::Conditions before = all;
  all.MergeFrom(more);
  if (before.has_sm_clock_mhz()) {
    all.set_sm_clock_mhz(std::min(all.sm_clock_mhz(), before.sm_clock_mhz()));
  }
  if (before.has_memory_clock_mhz()) {
    all.set_memory_clock_mhz(std::min(all.memory_clock_mhz(), before.memory_clock_mhz()));
  }
  if (before.has_power_limit_watts()) {
    all.set_power_limit_watts(std::min(all.power_limit_watts(), before.power_limit_watts()));
  }
  if (before.has_celsius()) all.set_celsius(std::max(all.celsius(), before.celsius()));
  if (more.has_corrected_errors()) {
    all.set_corrected_errors(before.corrected_errors() + more.corrected_errors());
  }
  if (more.has_uncorrected_errors()) {
    all.set_uncorrected_errors(before.uncorrected_errors() + more.uncorrected_errors());
  }
  AddDistinct(*all.mutable_throttle_reasons(), {});
}

void AddDistinct(google::protobuf::RepeatedPtrField<std::string>& all,
                 const google::protobuf::RepeatedPtrField<std::string>& more) {
  std::set<std::string> distinct(all.begin(), all.end());
  distinct.insert(more.begin(), more.end());
  all.Assign(distinct.begin(), distinct.end());
}

}  // namespace reprofarm
