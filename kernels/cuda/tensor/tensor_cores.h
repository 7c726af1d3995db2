// The float tensor cores of the selected GPU.
#pragma once

#include <string>
#include <utility>

#include "kernels/cuda/runtime/launch.h"
#include "kernels/tensor_cores/tensor_cores.h"

namespace reprofarm::cuda {

class CudaTensorCores final : public TensorCores {
 public:
  // The queue must outlive this.
  CudaTensorCores(std::string architecture, bool uses_wgmma, const Queue& queue)
      : architecture_(std::move(architecture)), uses_wgmma_(uses_wgmma), queue_(queue) {}

  std::string Architecture() const override { return architecture_; }
  void Require(TensorType type) const override;
  int64_t ScratchBytes(TensorType type, int64_t m, const Tensor& w) const override;
  void Multiply(TensorType type, const Product& product, void* scratch) override;
  void Encode(TensorType type, const Tensor& from, int64_t columns, void* to) override;

  bool uses_wgmma() const { return uses_wgmma_; }

 private:
  std::string architecture_;
  bool uses_wgmma_;
  const Queue& queue_;
};

}  // namespace reprofarm::cuda
