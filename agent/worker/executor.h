// Carries out tasks on one device.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/worker/card_monitor.h"
#include "agent/worker/pinned_model.h"
#include "agent/workloads/workload.h"
#include "proto/worker.pb.h"

namespace reprofarm {

class Executor {
 public:
  struct Options {
    ModelAccess models;
    Path uploads;
    internal::Programs programs;
    DeviceInfo device;  // The one that the programs are told to use.
    Path scratch;       // The folder for the programs' outputs.
    Drill drill;
    Progress progress = NoProgress;
    // Receives the partial outcome whenever it has news, as Tally defines that.
    std::function<void(v1::Outcome)> so_far = [](const v1::Outcome&) {};
    std::shared_ptr<NvidiaCard> card;
    bool is_slice = false;  // Whether the device is a slice of a MIG card.
  };

  // The back end must outlive this.
  Executor(Backend& backend, Options options) : backend_(backend), options_(std::move(options)) {}

  // Runs the task, and reports any failure as a problem in the outcome. After PROBLEM_KIND_FAILED,
  // the device needs a new process.
  v1::Outcome Run(const v1::Task& task);

 private:
  // Returns null, and sets the outcome's problem, if this node's copy of the model differs.
  std::unique_ptr<Workload> MakeWorkload(const v1::Task& task, CardMonitor& monitor,
                                         v1::Outcome& outcome);
  void Execute(Workload& workload, const v1::Task& task, CardMonitor& monitor,
               v1::Outcome& outcome);
  void Soak(Workload& workload, const v1::Task& task, CardMonitor& monitor, Tally& tally);
  // Adds what the workload and the drill know, and drops what the task may not send.
  void Complete(const Workload* workload, const v1::Task& task, v1::Outcome& outcome) const;
  // Opens the model that the case pins as `model_`, or else records in the outcome what was found.
  bool OpenModel(const v1::Case& spec, v1::Outcome& outcome);

  Backend& backend_;
  Options options_;
  // The model stays loaded for further tasks with the same weights and arithmetic.
  std::unique_ptr<DeviceModel> model_;
  std::string model_key_;
  int64_t earlier_drill_hits_ = 0;  // In the tasks before this one.
};

}  // namespace reprofarm
