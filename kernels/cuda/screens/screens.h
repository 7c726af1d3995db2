// The screens of the selected GPU.
#pragma once

#include "kernels/cuda/tensor/tensor_cores.h"
#include "kernels/screens/screens.h"

namespace reprofarm::cuda {

class CudaScreens final : public Screens {
 public:
  // The last two must outlive this.
  CudaScreens(const cudaDeviceProp& properties, const CudaTensorCores& tensor_cores,
              const Queue& queue)
      : multiprocessors_(properties.multiProcessorCount),
        shared_bytes_(properties.sharedMemPerBlockOptin),
        tensor_cores_(tensor_cores),
        queue_(queue) {}

  // These are defined in units.cu.
  int Multiprocessors() const override { return multiprocessors_; }
  void Require(const Unit& unit) const override;
  void Launch(const Unit& unit, const ScreenLaunch& launch) override;

  // These are defined in memory.cu.
  void WritePattern(const PatternRun& run) override;
  void CheckPattern(const PatternRun& run, PatternTally* tally) override;

 private:
  int multiprocessors_;
  size_t shared_bytes_;  // The most that a block can have.
  const CudaTensorCores& tensor_cores_;
  const Queue& queue_;
};

}  // namespace reprofarm::cuda
