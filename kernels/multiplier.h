// An arithmetic for products on one back end. In a model it replaces the linear layers alone.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/memory.h"

namespace reprofarm {

// It must not outlive its back end. A "stored" tensor is whole, and in the back end's WeightLayout.
class Multiplier {
 public:
  Multiplier() = default;
  Multiplier(const Multiplier&) = delete;
  Multiplier& operator=(const Multiplier&) = delete;
  virtual ~Multiplier() = default;

  // The vendor's library and its version, such as "cuBLAS 13.0.2". Empty if the bits are the same
  // on every device and for every batch size.
  virtual std::string Library() const = 0;
  // Whether Multiply heeds a product's SelfCheck.
  virtual bool ChecksItself() const { return false; }

  // Turns stored weights into those that Multiply takes.
  virtual DeviceWeights Prepare(DeviceWeights stored) = 0;
  // Whether it does so without a second copy.
  virtual bool PreparesInPlace() const = 0;
  // What Prepare would give, without the data.
  virtual Tensor PreparedShape(const Tensor& stored) const = 0;

  // The scratch memory that Multiply needs for `rows` rows of x.
  virtual int64_t ScratchBytes(const Tensor& prepared, int64_t rows) const = 0;
  // Like Backend::Gemm, on prepared weights.
  virtual void Multiply(const Product& product, void* scratch) = 0;
};

// `arithmetic` is "ordered", "integer", "vendor-bf16", "vendor-fp32" or "layercast". Throws
// ErrorKind::kNotFound, with the cause, if this device cannot compute it.
std::unique_ptr<Multiplier> OpenMultiplier(Backend& backend, std::string_view arithmetic);
// The same for the first two, which need no library. Null for any other.
std::unique_ptr<Multiplier> OpenOwnMultiplier(Backend& backend, std::string_view arithmetic);

}  // namespace reprofarm
