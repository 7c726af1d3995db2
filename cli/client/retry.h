// Retries calls to a coordinator that is temporarily unreachable.
#pragma once

#include <type_traits>

#include "base/error.h"
#include "base/system/process.h"
#include "cli/progress_line.h"

namespace reprofarm {

// This is long enough for a coordinator to restart.
inline constexpr Duration kRetryTime = std::chrono::seconds(30);

// Makes the call, which must be safe to repeat, until it reaches the coordinator. It rethrows the
// last failure at a stop signal or at `give_up_at`.
template <typename Call>
std::invoke_result_t<Call> WithRetries(const StopSignal& stop, Call call,
                                       SteadyClock::time_point give_up_at = SteadyClock::now() +
                                                                            kRetryTime) {
  for (ProgressLine line;; line.Show("the coordinator is out of reach; trying again")) {
    try {
      return call();
    } catch (const Error& error) {
      // gRPC reports some broken connections as internal errors.
      const bool is_transient =
          error.kind() == ErrorKind::kUnavailable || error.kind() == ErrorKind::kInternal;
      if (!is_transient || SteadyClock::now() >= give_up_at || stop.Wait(Duration(300))) throw;
    }
  }
}

}  // namespace reprofarm
