#include "cli/client/submission.h"

#include <algorithm>
#include <iostream>
#include <set>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "cli/client/retry.h"
#include "proto/enum_words.h"
#include "proto/limits.h"
#include "replay/bundle_file.h"
#include "report/finding_text.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultTimeout = 2h;

void ShareSoak(Duration total, v1::Suite& suite) {
  int64_t soaks = 0;
  for (const v1::SuiteCase& it : suite.cases())
    soaks += it.soak_ms() > 0 ? it.variations_size() : 0;
  if (soaks == 0) throw BadInput("--soak: no case of the suite has the key \"soak\"");
  for (v1::SuiteCase& it : *suite.mutable_cases()) {
    if (it.soak_ms() > 0) it.set_soak_ms(std::max<int64_t>(total.count() / soaks, 1));
  }
}

// Polls the run until it ends, and returns its report. `key` is the submission key.
v1::Report Follow(FarmClient& client, v1::Run run, const std::string& key, const StopSignal& stop,
                  const std::function<bool()>& should_cancel, SteadyClock::time_point give_up_at) {
  const auto ask = [&](const auto& call) { return WithRetries(stop, call, give_up_at); };
  std::set<std::string> told;
  std::optional<ProgressLine> line(std::in_place);
  for (Duration pause = 20ms; run.state() == v1::RUN_STATE_RUNNING;
       pause = std::min<Duration>(2 * pause, 250ms)) {
    for (const std::string& id : run.totals().confirmed()) {
      if (!told.insert(id).second) continue;
      v1::FindingRequest request;
      request.set_finding(id);
      const v1::Finding finding = ask([&] { return client.GetFinding(request); });
      line.emplace();
      std::cerr << Printable(Cat("Finding ", id, " (", FindingStatusText(finding),
                                 "): ", Word(finding.kind()), " in ", CasesText(finding), ". ",
                                 finding.summary()))
                << '\n';
    }
    line->Show(run.waiting_for().empty() ? Cat(run.tasks_done(), " of ", run.tasks(), " tasks done")
                                         : Cat("waiting for ", run.waiting_for()));
    const bool cancels = stop.Wait(pause) || (should_cancel && should_cancel());
    run = ask(
        [&] { return cancels ? client.CancelRun(run.id(), key) : client.GetRun(run.id(), key); });
  }
  return ask([&] { return client.GetReport(run.id(), key); });
}

}  // namespace

void SuiteFlags::Declare(Flags& flags) {
  flags.Text("SUITE", "FILE", "A suite in TOML, or quick (the default), nightly, soak or cublas",
             file_);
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

void UploadTensors(FarmClient& client, const LoadedSuite& loaded, const StopSignal& stop) {
  for (const auto& [hash, path] : loaded.tensor_files) {
    ProgressLine line;
    const InputFile file(path);
    v1::Chunk chunk;
    chunk.set_hash(hash);
    chunk.set_size(file.size());
    const auto send = [&] {
      return WithRetries(stop, [&] { return client.Upload(chunk); }).held();
    };
    for (int64_t held = send(); held < file.size(); held = send()) {
      line.AsProgress()("uploading " + path.filename().string(), held, file.size());
      chunk.set_offset(held);
      chunk.set_data(file.Read(held, std::min(kChunkBytes, file.size() - held)));
    }
  }
}

v1::Report SubmitAndFollow(FarmClient& client, const v1::SubmitRunRequest& request,
                           const StopSignal& stop, const std::function<bool()>& should_cancel) {
  const Duration timeout(request.timeout_ms());
  SteadyClock::time_point give_up_at = SteadyClock::now() + std::min(timeout, kRetryTime);
  const v1::Run run = WithRetries(stop, [&] { return client.SubmitRun(request); }, give_up_at);
  std::cerr << Cat("Run ", run.id(), ": ", Count(request.suite().cases_size(), "case"), ", ",
                   Count(run.tasks(), "task"), '\n');

  give_up_at = SteadyClock::now() + timeout + std::min(timeout, kRetryTime);
  try {
    return Follow(client, run, request.submission_key(), stop, should_cancel, give_up_at);
  } catch (const Error& error) {
    // A run that has vanished is not the user's mistake, so it must not exit as bad input.
    if (error.kind() != ErrorKind::kNotFound) throw;
    throw Error(ErrorKind::kUnavailable, error.what());
  }
}

}  // namespace reprofarm
