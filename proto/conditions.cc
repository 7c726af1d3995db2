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
  if (before.has_power_watts())
    all.set_power_watts(std::max(all.power_watts(), before.power_watts()));
  for (auto* xids : {all.mutable_xids(), all.mutable_program_xids()}) {
    const std::set<int64_t> distinct(xids->begin(), xids->end());
    xids->Assign(distinct.begin(), distinct.end());
  }
  AddDistinct(*all.mutable_throttle_reasons(), {});
}

bool ReportsAFault(const v1::Conditions& conditions) {
  return !conditions.xids().empty() || conditions.uncorrected_errors() > 0 ||
         conditions.remap_pending() || conditions.remap_failed();
}

void AddDistinct(google::protobuf::RepeatedPtrField<std::string>& all,
                 const google::protobuf::RepeatedPtrField<std::string>& more) {
  std::set<std::string> distinct(all.begin(), all.end());
  distinct.insert(more.begin(), more.end());
  all.Assign(distinct.begin(), distinct.end());
}

}  // namespace reprofarm
