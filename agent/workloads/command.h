// A user's own program as a workload.
#pragma once

#include "agent/workloads/workload.h"
#include "base/error.h"
#include "proto/worker.pb.h"

namespace reprofarm {

// Thrown when the program gave no usable outputs. The problem's kind says whose failure that is.
class CommandFailure : public Error {
 public:
  CommandFailure(v1::ProblemKind problem_kind, const std::string& reason,
                 std::vector<std::string> log)
      : Error(ErrorKind::kInternal, reason), problem_kind_(problem_kind), log_(std::move(log)) {}

  v1::ProblemKind problem_kind() const { return problem_kind_; }
  const std::vector<std::string>& log() const { return log_; }

 private:
  v1::ProblemKind problem_kind_;
  std::vector<std::string> log_;
};

// `scratch` must belong to this device alone, as it is emptied. Throws ErrorKind::kNotFound if
// `programs` lacks the command.
std::unique_ptr<Workload> MakeCommandWorkload(const DeviceInfo& device, const v1::Task& task,
                                              const internal::Programs& programs,
                                              const Path& scratch, const Progress& progress);

}  // namespace reprofarm
