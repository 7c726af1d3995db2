#include "cli/submission.h"

#include <algorithm>
#include <iostream>

#include "base/crypto.h"
#include "base/error.h"
#include "cli/bundle_file.h"
#include "cli/terminal.h"
#include "proto/case.h"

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

void ShareSoak(Duration total, v1::Suite& suite) {
  int64_t soaks = 0;
  for (const v1::SuiteCase& it : suite.cases())
    soaks += it.soak_ms() > 0 ? it.variations_size() : 0;
  if (soaks == 0) throw BadInput("--soak: no case of the suite has the key \"soak\"");
  for (v1::SuiteCase& it : *suite.mutable_cases()) {
    if (it.soak_ms() > 0) it.set_soak_ms(std::max<int64_t>(total.count() / soaks, 1));
  }
}

}  // namespace

void SuiteFlags::Declare(Flags& flags) {
  flags.Text("SUITE", "FILE", "A suite in TOML, or quick (the default), nightly or soak", file_);
  flags.Texts("--models", "DIR", "Look here for the suite's models, before the hub cache",
              model_roots_);
  flags.Time("--timeout", "The run's deadline", timeout_).Default("2h");
  flags.Time("--soak", "How long the suite's soaks take together, in place of its own times",
             soak_);
  flags.Text("--bundles", "DIR", "Write the replay bundle of each finding here", bundles_);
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
  if (soak_) ShareSoak(*soak_, *request.mutable_suite());
  request.set_submission_key(RandomHex(16));
  request.set_timeout_ms(timeout_.value_or(kDefaultTimeout).count());
  return request;
}

void SuiteFlags::SaveBundles(FarmClient& client, const v1::Report& report) const {
  for (const v1::Finding& finding : report.findings()) {
    if (bundles_.empty() || !finding.explanation().has_bundle()) continue;
    v1::FindingRequest request;
    request.set_finding(finding.id());
    try {
      CreateFolders(bundles_);
      WriteBundle(Path(bundles_) / Path(finding.id() + ".bundle").filename(),
                  client.GetBundle(request));
    } catch (const Error& error) {
      std::cerr << Cat("--bundles: ", Printable(error.what()), '\n');
    }
  }
}

void UploadTensors(FarmClient& client, const LoadedSuite& loaded) {
  for (const auto& [hash, path] : loaded.tensor_files) {
    ProgressLine line;
    const InputFile file(path);
    v1::Chunk chunk;
    chunk.set_hash(hash);
    chunk.set_size(file.size());
    for (int64_t held = client.Upload(chunk).held(); held < file.size();
         held = client.Upload(chunk).held()) {
      line.AsProgress()("uploading " + path.filename().string(), held, file.size());
      chunk.set_offset(held);
      chunk.set_data(file.Read(held, std::min(kChunkBytes, file.size() - held)));
    }
  }
}

v1::Report SubmitAndFollow(FarmClient& client, const v1::SubmitRunRequest& request,
                           const StopSignal& stop, const std::function<bool()>& should_cancel) {
  return Follower(client, stop).Follow(request, should_cancel);
}

}  // namespace reprofarm
