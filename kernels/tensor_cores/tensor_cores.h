// A device's float tensor cores: a GPU's own, or those that a CPU back end emulates.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/math/tensor_types.h"
#include "kernels/operands.h"

namespace reprofarm {

class TensorCores {
 public:
  virtual ~TensorCores() = default;

  // The architecture whose bits they give.
  virtual std::string Architecture() const = 0;
  // Throws ErrorKind::kNotFound, with the cause, unless they multiply this type.
  virtual void Require(TensorType type) const = 0;

  virtual int64_t ScratchBytes(TensorType type, int64_t m, const Tensor& w) const = 0;
  // Rounds x and w to the type, and multiplies them with the bias as the first accumulator. It
  // leaves out the product's `then`. Any of M, N and K may be zero.
  virtual void Multiply(TensorType type, const Product& product, void* scratch) = 0;

  // Rounds `from` to the type, for a vendor's library. The rows of `to` have `columns` elements,
  // which fill whole runs of 16 bytes. Those that `from` lacks are zeros.
  virtual void Encode(TensorType type, const Tensor& from, int64_t columns, void* to) = 0;
};

}  // namespace reprofarm
