// A case with its inputs on the device, ready to be executed any number of times.
#pragma once

#include <cstdint>
#include <memory>

#include "agent/drill.h"
#include "agent/model/device_model.h"
#include "base/crypto.h"
#include "kernels/backend.h"
#include "proto/task.pb.h"

namespace reprofarm {

struct Execution {
  Digest digest;
  double microseconds = 0;
  v1::Transcript transcript;  // Of a model.
};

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
  virtual Execution Execute(const Drill& drill) = 0;
};

// These throw ErrorKind::kOutOfMemory, with the bytes needed and free, if the case does not fit.
std::unique_ptr<Workload> MakeGemmWorkload(Backend& backend, const v1::Case& spec);

std::unique_ptr<Workload> MakeModelWorkload(DeviceModel& model, const v1::ModelCase& spec,
                                            const v1::Variation& variation,
                                            const Progress& progress);

}  // namespace reprofarm
