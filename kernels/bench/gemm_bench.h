// Times products with BF16 weights. The weights are rotated through enough copies that no cache
// holds them, and a figure is the median of several timed rounds.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/backend.h"
#include "kernels/vendor/cublas.h"

namespace reprofarm {

struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

// The linear layers of Llama-3.1-8B with `m` rows: K and V, Q and O, QKV fused, gate and up alone
// and fused, down, and the output head.
std::vector<GemmShape> LlamaShapes(int64_t m);

// Microseconds for one `ordered` product.
double TimeOrderedGemm(Backend& backend, const GemmShape& shape);

// Microseconds for one product with x, w and y all of `dtype`.
double TimeCublasGemm(Backend& backend, Cublas& cublas, DType dtype, const GemmShape& shape);

}  // namespace reprofarm
