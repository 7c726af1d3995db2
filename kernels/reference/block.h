// `block` arithmetic as plain loops over host memory: what every other back end must equal. The
// caller provides a DefaultFloatEnvironment.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/attention.h"
#include "kernels/operands.h"

namespace reprofarm::reference {

// A vector whose elements are near integers[i] * scale.
struct ScaledIntegers {
  std::vector<int32_t> integers;
  float scale = 0;
};

// Rounds a vector with one scale, so that each of its blocks has a 2-norm of about `limit` at most.
ScaledIntegers RoundByNorm(std::span<const float> values, float limit = kBlockNorm,
                           size_t depth = kBlockDepth);

// The tensors that these write and read are scaled, and of the type kInt16.
void RoundBlockWeightRow(const Tensor& from, const Tensor& to, int64_t n);
// Writes y, and leaves `then` to the caller.
void BlockGemm(const Product& product);
// Rounds one key head of a row, and its value head, into the cache.
void CacheRoundedHead(const AttentionInput& input, int64_t row, int64_t key_head);
// Writes the `size` outputs of one query head of one row.
void BlockAttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out);

}  // namespace reprofarm::reference
