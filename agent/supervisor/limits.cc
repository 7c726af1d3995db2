#include "agent/supervisor/limits.h"

#include <algorithm>

#include "proto/cases/case.h"

namespace reprofarm {
namespace {

// In multiply-adds: about two minutes of the scalar reference, and of a few AVX2 cores.
constexpr double kScalarCostCap = 1e11;
constexpr double kSimdCostCap = 1e13;

}  // namespace

double DefaultCostCap(const internal::OpenedDevice& device) {
  if (device.is_gpu()) return 0;
  return device.id() == "cpu:scalar" ? kScalarCostCap : kSimdCostCap;
}

Duration DefaultTaskLimit(const v1::Task& task, bool is_gpu) {
  constexpr double kSlowestReadBytesPerSecond = 20e6;
  constexpr double kSlowestRepeatsPerSecond = 100;
  const double slowest_rate = is_gpu ? 2e10 : 1e8;
  const auto checkpoint_bytes = 2 * static_cast<double>(task.spec().model().parameters());
  constexpr int64_t kProbeCost = 16;
  const int64_t executions = task.has_probe() ? kProbeCost : task.repeats() + 1;
  const double seconds = (Cost(task.spec(), task.variation(), executions) / slowest_rate) +
                         (checkpoint_bytes / kSlowestReadBytesPerSecond) +
                         (task.repeats() / kSlowestRepeatsPerSecond);
  return std::chrono::minutes(5) +
         std::chrono::seconds(static_cast<int64_t>(std::clamp(seconds, 0.0, 1e7)));
}

}  // namespace reprofarm
