// Computes on the host what a generation's tensor cores give. All CPU back ends share this code.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/operands.h"
#include "kernels/tensor_cores/generations.h"

namespace reprofarm {

// Calls its second argument for each index below its first, in any order and on any threads.
using ForEachIndex = std::function<void(int64_t, const std::function<void(int64_t)>&)>;

int64_t ModelScratchBytes(int64_t m, int64_t k);

// Writes the product's y, and leaves out its `then`. The operands are rounded to `type`, and the
// bias is the first accumulator. It needs the default floating-point environment.
void MultiplyByModel(TensorType type, const TensorRule& rule, const Product& product, void* scratch,
                     const ForEachIndex& for_each);

// The same on the calling thread, with scratch memory of its own.
void MultiplyByModel(TensorType type, const TensorRule& rule, const Product& product);

}  // namespace reprofarm
