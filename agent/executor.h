// Carries out tasks on one device.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agent/workloads/workload.h"
#include "proto/task.pb.h"

namespace reprofarm {

class Executor {
 public:
  // Checkpoints are read from `model_roots` and nowhere else. The back end must outlive this.
  Executor(Backend& backend, std::vector<Path> model_roots, Drill drill);

  // Whatever goes wrong is a problem in the outcome. After PROBLEM_KIND_FAILED, the device needs a
  // new process.
  v1::Outcome Run(const v1::Task& task);

 private:
  struct LoadedModel {
    Digest content_hash;
    ModelWeights weights;
  };

  void Execute(const v1::Task& task, v1::Outcome& outcome);
  // Returns the content hash of what is here, which is loaded if it is the one that the case pins.
  Digest LoadModel(const v1::ModelCase& model);

  Backend& backend_;
  std::vector<Path> model_roots_;
  Drill drill_;
  std::optional<LoadedModel> model_;  // Kept for the case's other variations.
};

}  // namespace reprofarm
