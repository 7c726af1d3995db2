// Submitting a suite and following its run, as `run` and `local` both do.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/system/process.h"
#include "cli/client/farm_client.h"
#include "cli/suite/suite_file.h"

namespace reprofarm {

// SUITE, --models, --timeout, --soak and --bundles.
class SuiteFlags {
 public:
  void Declare(Flags& flags);
  LoadedSuite Load(bool needs_weights) const;
  v1::SubmitRunRequest Request(const v1::Suite& suite) const;
  // Writes the findings' bundles for --bundles. A failure only warns, so it never hides the
  // verdict.
  void SaveBundles(FarmClient& client, const v1::Report& report) const;

 private:
  std::string file_;
  std::vector<std::string> model_roots_;
  std::optional<Duration> timeout_;
  std::optional<Duration> soak_;
  std::string bundles_;
};

// Uploads the suite's own tensor files, or the parts of them that the coordinator lacks.
void UploadTensors(FarmClient& client, const LoadedSuite& loaded, const StopSignal& stop);

// Submits a run and shows its progress until it ends, retrying while the coordinator is
// unreachable. The run is cancelled at a stop signal, or once `should_cancel` returns true.
v1::Report SubmitAndFollow(FarmClient& client, const v1::SubmitRunRequest& request,
                           const StopSignal& stop,
                           const std::function<bool()>& should_cancel = nullptr);

}  // namespace reprofarm
