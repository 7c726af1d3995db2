#include "kernels/reference/integer.h"

#include <algorithm>

#include "kernels/math/integer.h"

namespace reprofarm::reference {
namespace {

int64_t ExactSum(const IntegerRow& x, const Tensor& w, int64_t n) {
  const IntegerWeights weights(w);
  int64_t sum = 0;
  for (int64_t k = 0; k < w.columns; ++k) {
    sum += int64_t{x.integers[k]} * weights.integers[w.layout.Offset(n, k)];
  }
  return sum;
}

void MultiplyRow(const Product& product, int64_t m) {
  const IntegerWeights w(product.w);
  const SelfCheck& check = product.check;
  const IntegerRow x = RoundRow({product.x.Row(m), product.x.Row(m + 1)}, kActivationBits);
  uint64_t residual = 0;
  for (int64_t k = 0; k < product.w.columns; ++k) residual -= w.checksums[k] * x.integers[k];
  for (int64_t n = 0; n < product.y.columns; ++n) {
    const int64_t sum = check.WithFlip(ExactSum(x, product.w, n), m, n);
    residual += CheckFactor(n) * sum;
    product.y.Row(m)[n] = product.Finish(RoundSum(sum, x.exponent + w.exponents[n]), n);
  }
  if (check.residuals != nullptr) check.residuals[m] = residual;
}

}  // namespace

IntegerRow RoundRow(std::span<const float> row, int bits) {
  uint32_t largest = 0;
  for (const float value : row) largest = std::max(largest, MagnitudeBits(value));
  IntegerRow rounded{.integers = std::vector<int32_t>(row.size()),
                     .exponent = RowExponent(largest, bits)};
  const RowScale scale = RowScale::Of(rounded.exponent);
  for (size_t k = 0; k < row.size(); ++k) rounded.integers[k] = scale.Round(row[k]);
  return rounded;
}

void RoundWeightRow(const Tensor& from, const Tensor& to, int64_t n) {
  std::vector<float> row(from.columns);
  for (int64_t k = 0; k < from.columns; ++k) row[k] = from.Load(n, k);
  const IntegerRow rounded = RoundRow(row, kWeightBits);
  const IntegerWeights weights(to);
  weights.exponents[n] = rounded.exponent;
  for (int64_t k = 0; k < from.columns; ++k) {
    weights.integers[to.layout.Offset(n, k)] = static_cast<int16_t>(rounded.integers[k]);
  }
}

void SumWeightColumns(const Tensor& w, int64_t first, int64_t count) {
  const IntegerWeights weights(w);
  for (int64_t n = 0; n < w.rows; ++n) {
    const uint64_t factor = CheckFactor(n);
    for (int64_t k = first; k < first + count; ++k) {
      weights.checksums[k] += factor * weights.integers[w.layout.Offset(n, k)];
    }
  }
}

float LoadRounded(const Tensor& w, int64_t n, int64_t k) {
  const IntegerWeights weights(w);
  return RoundSum(weights.integers[w.layout.Offset(n, k)], weights.exponents[n]);
}

void IntegerGemm(const Product& product) {
  for (int64_t m = 0; m < product.y.rows; ++m) MultiplyRow(product, m);
}

}  // namespace reprofarm::reference
