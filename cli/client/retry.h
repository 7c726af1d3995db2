// Riding out a coordinator that is away for a time.
#pragma once

#include <type_traits>

#include "base/error.h"
#include "base/system/process.h"
#include "cli/progress_line.h"

namespace reprofarm {

// Long enough for a restart.
inline constexpr Duration kRetryTime = std::chrono::seconds(30);

// Makes the call, which must be safe to repeat, until it reaches the coordinator. It throws the
// last failure at a stop signal, and once it is time to give up.
template <typename Call>
std::invoke_result_t<Call> WithRetries(const StopSignal& stop, Call call,
                                       SteadyClock::time_point give_up_at = SteadyClock::now() +
                                                                            kRetryTime) {
  for (ProgressLine line;; line.Show("the coordinator is out of reach; trying again")) {
    try {
      return call();
    } catch (const Error& error) {
      // gRPC reports some broken connections as internal errors.
      const bool may_pass =
          error.kind() == ErrorKind::kUnavailable || error.kind() == ErrorKind::kInternal;
      if (!may_pass || SteadyClock::now() >= give_up_at || stop.Wait(Duration(300))) throw;
    }
  }
}

}  // namespace reprofarm
