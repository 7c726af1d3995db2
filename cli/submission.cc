#include "cli/submission.h"

#include <algorithm>
#include <iostream>

#include "base/crypto.h"
#include "base/error.h"
#include "cli/terminal.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultTimeout = 2h;
// How long a coordinator may be away at the submission, and after the deadline.
constexpr Duration kPatience = 10s;

class Follower {
 public:
  Follower(FarmClient& client, const StopSignal& stop) : client_(client), stop_(stop) {}

  v1::Report Follow(const v1::SubmitRunRequest& request,
                    const std::function<bool()>& should_cancel) {
    const Duration timeout(request.timeout_ms());
    give_up_at_ = SteadyClock::now() + std::min(timeout, kPatience);
    v1::Run run = Retry([&] { return client_.SubmitRun(request); });
    std::cerr << Cat("Run ", run.id(), ": ", Count(request.suite().cases_size(), "case"), ", ",
                     Count(run.tasks(), "task"), '\n');

    give_up_at_ = SteadyClock::now() + timeout + std::min(timeout, kPatience);
    for (Duration pause = 20ms; run.state() == v1::RUN_STATE_RUNNING;
         pause = std::min<Duration>(2 * pause, 250ms)) {
      line_.Show(run.waiting_for().empty()
                     ? Cat(run.tasks_done(), " of ", run.tasks(), " tasks done")
                     : Cat("waiting for ", run.waiting_for()));
      const bool cancels = stop_.Wait(pause) || (should_cancel && should_cancel());
      run = Retry([&] { return cancels ? client_.CancelRun(run.id()) : client_.GetRun(run.id()); });
    }
    return Retry([&] { return client_.GetReport(run.id()); });
  }

 private:
  // Every call is safe to repeat.
  template <typename Call>
  std::invoke_result_t<Call> Retry(Call call) {
    for (;;) {
      try {
        return call();
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnavailable || SteadyClock::now() >= give_up_at_ ||
            stop_.Wait(300ms))
          throw;
        line_.Show("the coordinator is out of reach; trying again");
      }
    }
  }

  FarmClient& client_;
  const StopSignal& stop_;
  ProgressLine line_;
  SteadyClock::time_point give_up_at_;
};

}  // namespace

void SuiteFlags::Declare(Flags& flags) {
  flags.Text("SUITE", "FILE", "A suite in TOML; without it, the built-in one", file_);
  flags.Texts("--models", "DIR", "Look here for the suite's models, before the hub cache",
              model_roots_);
  flags.Time("--timeout", "The run's deadline", timeout_).Default("2h");
}

LoadedSuite SuiteFlags::Load(bool needs_weights) const {
  ProgressLine line;
  return LoadSuite(file_, {.roots = {model_roots_.begin(), model_roots_.end()},
                           .needs_weights = needs_weights,
                           .progress = line.AsProgress()});
}

v1::SubmitRunRequest SuiteFlags::Request(const v1::Suite& suite) const {
  v1::SubmitRunRequest request;
  *request.mutable_suite() = suite;
  request.set_submission_key(RandomHex(16));
  request.set_timeout_ms(timeout_.value_or(kDefaultTimeout).count());
  return request;
}

v1::Report SubmitAndFollow(FarmClient& client, const v1::SubmitRunRequest& request,
                           const StopSignal& stop, const std::function<bool()>& should_cancel) {
  return Follower(client, stop).Follow(request, should_cancel);
}

}  // namespace reprofarm
