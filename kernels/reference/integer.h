// `integer` arithmetic as plain loops over host memory: what every other back end must equal. The
// caller provides a DefaultFloatEnvironment.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/operands.h"

namespace reprofarm::reference {

// A row's elements are integers[k] * 2^exponent.
struct IntegerRow {
  std::vector<int32_t> integers;
  int32_t exponent = 0;
};

IntegerRow RoundRow(std::span<const float> row, int bits);

// Backend::RoundWeights is RoundWeightRow on every row, then SumWeightColumns on every column.
void RoundWeightRow(const Tensor& from, const Tensor& to, int64_t n);
void SumWeightColumns(const Tensor& w, int64_t first, int64_t count);

// Returns the value that an element of a kFixed16 tensor stands for.
float LoadRounded(const Tensor& w, int64_t n, int64_t k);

// Writes y and any residuals, and leaves `then` to the caller.
void IntegerGemm(const Product& product);

}  // namespace reprofarm::reference
