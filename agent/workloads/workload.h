// A case with its inputs on the device, ready to be executed any number of times.
#pragma once

#include <cstdint>
#include <memory>

#include "agent/drill.h"
#include "agent/model/device_model.h"
#include "agent/workloads/tally.h"
#include "base/crypto.h"
#include "kernels/backend.h"
#include "proto/task.pb.h"

namespace reprofarm {

// What it was made from must outlive it.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  // The vendor's library, if its arithmetic is one of theirs.
  virtual std::string Library() const = 0;
  // Of the inputs as they now lie in the device's memory.
  virtual Digest InputDigest() = 0;
  // Enough work to load the kernels. Returns its microseconds.
  virtual double WarmUp() = 0;
  // One checked execution. Returns its microseconds.
  virtual double Execute(Drill& drill, Tally& tally) = 0;
  // One round of a soak: as many checked launches as suit the device between two reports.
  virtual void Soak(Drill& drill, Tally& tally) { Execute(drill, tally); }
};

// These throw ErrorKind::kOutOfMemory, with the bytes needed and free, if the case does not fit.
std::unique_ptr<Workload> MakeGemmWorkload(Backend& backend, const v1::Case& spec);

std::unique_ptr<Workload> MakeModelWorkload(DeviceModel& model, const v1::ModelCase& spec,
                                            const v1::Variation& variation,
                                            const Progress& progress);

}  // namespace reprofarm
