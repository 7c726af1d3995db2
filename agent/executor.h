// Carries out tasks on one device.
#pragma once

#include <memory>
#include <string>

#include "agent/pinned_model.h"
#include "agent/workloads/workload.h"
#include "proto/task.pb.h"

namespace reprofarm {

class Executor {
 public:
  // The back end must outlive this.
  Executor(Backend& backend, ModelAccess access, Drill drill, Progress progress = NoProgress);

  // Whatever goes wrong is a problem in the outcome. After PROBLEM_KIND_FAILED, the device needs a
  // new process.
  v1::Outcome Run(const v1::Task& task);

 private:
  void Execute(const v1::Task& task, v1::Outcome& outcome);
  // Makes `model_` the one that the case pins, or else says in the outcome what is here instead.
  bool OpenModel(const v1::Case& spec, v1::Outcome& outcome);

  Backend& backend_;
  ModelAccess access_;
  Drill drill_;
  Progress progress_;
  // Kept for further tasks with the same weights and arithmetic.
  std::unique_ptr<DeviceModel> model_;
  std::string model_key_;
};

}  // namespace reprofarm
