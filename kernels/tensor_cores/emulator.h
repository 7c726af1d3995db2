// The tensor cores of a GPU generation, as a CPU back end emulates them.
#pragma once

#include <utility>

#include "kernels/tensor_cores/model.h"
#include "kernels/tensor_cores/tensor_cores.h"

namespace reprofarm {

class TensorCoreEmulator final : public TensorCores {
 public:
  TensorCoreEmulator(const GpuGeneration& generation, ForEachIndex for_each)
      : generation_(generation), for_each_(std::move(for_each)) {}

  std::string Architecture() const override { return std::string(generation_.architecture); }
  void Require(TensorType type) const override { RuleOf(generation_, type); }

  int64_t ScratchBytes(TensorType /*type*/, int64_t m, const Tensor& w) const override {
    return ModelScratchBytes(m, w.columns);
  }
  void Multiply(TensorType type, const Product& product, void* scratch) override {
    MultiplyByModel(type, RuleOf(generation_, type), product, scratch, for_each_);
  }

  void Encode(TensorType /*type*/, const Tensor& /*from*/, int64_t /*columns*/,
              void* /*to*/) override {
    throw Error(ErrorKind::kNotFound, "a vendor's library cannot be emulated");
  }

 private:
  GpuGeneration generation_;
  ForEachIndex for_each_;
};

}  // namespace reprofarm
