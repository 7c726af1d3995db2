#include "agent/worker/card_monitor.h"

#include <algorithm>
#include <future>
#include <thread>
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

CardMonitor::CardMonitor(std::shared_ptr<NvidiaCard> card, bool is_slice, int64_t own_processes)
    : card_(std::move(card)), is_slice_(is_slice), own_processes_(own_processes) {
  if (card_ == nullptr) return;
  card_->TakeFaults();  // Events from before the task are not its own.
  last_ = card_->Read();
}

bool CardMonitor::SeesOthers() {
  Read();
  return HasOthers(last_);
}

bool CardMonitor::HasOthers(const CardReading& reading) const {
  return reading.ListsOthers(own_processes_) || reading.HasUnlistedUser(own_processes_);
}

void CardMonitor::Sample() {
  if (SteadyClock::now() >= next_sample_) Read();
}

void CardMonitor::Finish(v1::Outcome& outcome) {
  if (card_ == nullptr) return;
  if (outcome.problem().kind() == v1::PROBLEM_KIND_FAILED) {
    // NVML may block forever after a fault. The thread has its own copy of all that it uses, and
    // ends with the worker, which is replaced after a failure.
    std::packaged_task<v1::Conditions()> reading(
        [copy = *this]() mutable { return copy.ReadLast(); });
    std::future<v1::Conditions> read = reading.get_future();
    std::thread(std::move(reading)).detach();
    if (read.wait_for(std::chrono::seconds(3)) == std::future_status::ready)
      conditions_ = read.get();
  } else {
    ReadLast();
  }
  *outcome.mutable_conditions() = conditions_;
  if (!outcome.has_timing()) return;
  if (conditions_.shared()) outcome.mutable_timing()->add_marks("shared");
  if (!conditions_.throttle_reasons().empty()) outcome.mutable_timing()->add_marks("throttled");
}

v1::Conditions CardMonitor::ReadLast() {
  const CardFaults faults = card_->TakeFaults();
  conditions_.mutable_xids()->Add(faults.xids.begin(), faults.xids.end());
  conditions_.mutable_program_xids()->Add(faults.program_xids.begin(), faults.program_xids.end());
  conditions_.set_remap_pending(faults.is_remap_pending);
  conditions_.set_remap_failed(faults.has_remap_failed);
  Read();
  return conditions_;
}

void CardMonitor::Read() {
  using namespace std::chrono_literals;
  if (card_ == nullptr) return;
  const CardReading before = std::exchange(last_, card_->Read());
  // The GPU is idle during a reading, so a long task is read less often.
  next_sample_ = SteadyClock::now() +
                 std::clamp<SteadyClock::duration>((SteadyClock::now() - start_) / 4, 200ms, 1s);
  v1::Conditions now;
  if (last_.sm_clock_mhz) now.set_sm_clock_mhz(*last_.sm_clock_mhz);
  if (last_.memory_clock_mhz) now.set_memory_clock_mhz(*last_.memory_clock_mhz);
  if (last_.power_limit_watts) now.set_power_limit_watts(*last_.power_limit_watts);
  if (last_.power_watts) now.set_power_watts(*last_.power_watts);
  if (last_.celsius) now.set_celsius(*last_.celsius);
  if (const auto errors = Growth(before.corrected_errors, last_.corrected_errors)) {
    now.set_corrected_errors(*errors);
  }
  if (const auto errors = Growth(before.uncorrected_errors, last_.uncorrected_errors)) {
    now.set_uncorrected_errors(*errors);
  }
  now.mutable_throttle_reasons()->Add(last_.throttle_reasons.begin(), last_.throttle_reasons.end());
  now.set_shared(is_slice_ || HasOthers(before) || HasOthers(last_));
  MergeConditions(conditions_, now);
}

}  // namespace reprofarm
