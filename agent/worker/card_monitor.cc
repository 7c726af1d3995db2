#include "agent/worker/card_monitor.h"

#include <utility>

#include "proto/conditions.h"

namespace reprofarm {
namespace {

// Returns a counter's increase, or nothing if either count is unknown or it was reset in between.
std::optional<int64_t> Growth(std::optional<int64_t> before, std::optional<int64_t> after) {
  if (!before || !after || *after < *before) return std::nullopt;
  return *after - *before;
}

}  // namespace

CardMonitor::CardMonitor(const NvidiaCard* card, bool is_slice, int64_t own_processes)
    : card_(card),
      is_slice_(is_slice),
      own_processes_(own_processes),
      last_(card == nullptr ? CardReading() : card->Read()) {}

void CardMonitor::Sample() {
  if (SteadyClock::now() >= next_sample_) Read();
}

void CardMonitor::Finish(v1::Outcome& outcome) {
  if (card_ == nullptr) return;
  Read();
  *outcome.mutable_conditions() = conditions_;
  if (!outcome.has_timing()) return;
  if (conditions_.shared()) outcome.mutable_timing()->add_marks("shared");
  if (!conditions_.throttle_reasons().empty()) outcome.mutable_timing()->add_marks("throttled");
}

void CardMonitor::Read() {
  if (card_ == nullptr) return;
  const CardReading before = std::exchange(last_, card_->Read());
  next_sample_ = SteadyClock::now() + std::chrono::milliseconds(200);
  v1::Conditions now;
  if (last_.sm_clock_mhz) now.set_sm_clock_mhz(*last_.sm_clock_mhz);
  if (last_.memory_clock_mhz) now.set_memory_clock_mhz(*last_.memory_clock_mhz);
  if (last_.power_limit_watts) now.set_power_limit_watts(*last_.power_limit_watts);
  if (last_.celsius) now.set_celsius(*last_.celsius);
  if (const auto errors = Growth(before.corrected_errors, last_.corrected_errors)) {
    now.set_corrected_errors(*errors);
  }
  if (const auto errors = Growth(before.uncorrected_errors, last_.uncorrected_errors)) {
    now.set_uncorrected_errors(*errors);
  }
  now.mutable_throttle_reasons()->Add(last_.throttle_reasons.begin(), last_.throttle_reasons.end());
  const auto has_others = [&](const CardReading& reading) {
    return reading.ListsOthers(own_processes_) || reading.HasUnlistedUser(own_processes_);
  };
  now.set_shared(is_slice_ || has_others(before) || has_others(last_));
  MergeConditions(conditions_, now);
}

}  // namespace reprofarm
