// A case with its inputs on the device, ready to be executed any number of times.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "agent/probes/output_chunker.h"
#include "agent/worker/drill.h"
#include "agent/workloads/tally.h"
#include "base/crypto.h"
#include "kernels/backend.h"
#include "model/engine/device_model.h"
#include "proto/task.pb.h"

namespace reprofarm {

// The arguments that a Workload was made from must outlive it.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  // The vendor's library, under a vendor's arithmetic, or the versions that a command last
  // reported.
  virtual std::string Library() const = 0;
  // The number of threads, if it runs on a CPU back end, and otherwise 0.
  virtual int Threads(const Backend& /*backend*/) const { return 0; }
  // Hashes the inputs as they now are in the device's memory.
  virtual Digest InputDigest() = 0;
  // What a command said of its own inputs in its first execution, such as a digest of its weights.
  virtual std::string NotedInputs() const { return ""; }
  // Whether the inputs stay in memory between executions, so that a change to them can be detected.
  virtual bool HoldsInputs() const { return true; }
  // Does enough work to load the kernels. Returns the microseconds that it took.
  virtual double WarmUp() = 0;
  // Runs one checked execution. Returns the microseconds that it took.
  virtual double Execute(Drill& drill, Tally& tally) = 0;
  // One round of a soak: as many checked launches as suit the device between two reports.
  virtual void Soak(Drill& drill, Tally& tally) { Execute(drill, tally); }
  // Runs the case as the task's probe asks, which probe.proto describes.
  virtual v1::ProbeResult Probe(Backend& backend, const v1::Task& task, Drill& drill) = 0;

  // Says how much of the device the executions so far have covered.
  virtual void AddReach(v1::Outcome& /*outcome*/) const {}
  // Throws ErrorKind::kNotFound if that is too little for the task to count.
  virtual void CheckReach() const {}
};

// A screen or a sweep. It makes its inputs as it goes, and has no operation to trace.
class UnitWorkload : public Workload {
 public:
  std::string Library() const final { return ""; }
  Digest InputDigest() final { return Sha256::Of(""); }
  bool HoldsInputs() const final { return false; }
  v1::ProbeResult Probe(Backend& /*backend*/, const v1::Task& /*task*/, Drill& /*drill*/) final {
    throw BadInput("a screen or a sweep takes no probe");
  }
};

// A workload that runs on a back end, so that its operations can be traced.
class TracedWorkload : public Workload {
 public:
  int Threads(const Backend& backend) const final {
    return backend.info().is_gpu ? 0 : backend.threads();
  }
  v1::ProbeResult Probe(Backend& backend, const v1::Task& task, Drill& drill) final;

  // Runs one execution for a probe. Returns its digest and, for a model, its transcript with
  // margins.
  virtual v1::Sighting Observe(Drill& drill, const Tracer& tracer) = 0;
  virtual OutputChunker chunker() const { return {}; }
};

// Whether a task has executions that can differ from its first.
inline bool IsRepeated(const v1::Task& task) { return task.repeats() > 1 || task.soak_ms() > 0; }

// These throw ErrorKind::kOutOfMemory, with the bytes needed and free, if the case does not fit.
// The first is for a product or another single operation. `uploads` has the files that cases name.
std::unique_ptr<Workload> MakeSingleWorkload(Backend& backend, const v1::Task& task,
                                             const Path& uploads);
std::unique_ptr<Workload> MakeModelWorkload(DeviceModel& model, const v1::Task& task,
                                            const Progress& progress);
std::unique_ptr<Workload> MakeScreenWorkload(Backend& backend, const v1::ScreenCase& screen);
// `sees_others` tells whether another process is on the device at that moment.
std::unique_ptr<Workload> MakeMemoryWorkload(Backend& backend, const v1::MemoryCase& memory,
                                             std::function<bool()> sees_others);

}  // namespace reprofarm
