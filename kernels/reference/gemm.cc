#include <algorithm>
#include <vector>

#include "kernels/reference/reference.h"

namespace reprofarm::reference {

// The FMA clone only avoids a call into the C library for each Fma. It is left out under
// ThreadSanitizer, which crashes because the loader picks a clone before it has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("fma", "default")]]
#endif
static float SegmentSum(const float* x, const float* w, size_t count) {
  float part = 0.0F;
  for (size_t k = 0; k < count; ++k) part = Fma(x[k], w[k], part);
  return part;
}

float Dot(std::span<const float> x, std::span<const float> w) {
  float total = 0.0F;
  for (size_t start = 0; start < x.size(); start += kSegment) {
    total += SegmentSum(&x[start], &w[start], std::min<size_t>(kSegment, x.size() - start));
  }
  return total;
}

void Gemm(const Product& product) {
  std::vector<float> w_row(product.w.columns);
  for (int64_t n = 0; n < product.y.columns; ++n) {
    for (int64_t k = 0; k < product.w.columns; ++k) w_row[k] = product.w.Load(n, k);
    for (int64_t m = 0; m < product.y.rows; ++m) {
      product.y.Row(m)[n] = product.Finish(Dot({product.x.Row(m), w_row.size()}, w_row), n);
    }
  }
}

}  // namespace reprofarm::reference
