// A user's own program as a workload.
#pragma once

#include "agent/workloads/workload.h"
#include "base/error.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// The program failed, or what it wrote cannot be used.
class CommandFailure : public Error {
 public:
  explicit CommandFailure(const std::string& reason, std::vector<std::string> log = {})
      : Error(ErrorKind::kInternal, reason), log_(std::move(log)) {}

  const std::vector<std::string>& log() const { return log_; }

 private:
  std::vector<std::string> log_;
};

// `scratch` is this device's alone, and is emptied. Throws ErrorKind::kNotFound if `programs` lacks
// the command.
std::unique_ptr<Workload> MakeCommandWorkload(const DeviceInfo& device,
                                              const v1::CommandCase& command,
                                              const internal::Programs& programs,
                                              const Path& scratch, const Progress& progress);

}  // namespace reprofarm
