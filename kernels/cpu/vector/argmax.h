// Argmax by integer comparisons, which the compiler may reorder and so can vectorise.
#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "kernels/backend.h"
#include "kernels/cpu/vector/layer.h"

namespace reprofarm::simd {

// Returns a key that orders finite values as floats do, with -0 equal to +0, and puts infinities
// and NaNs above them.
[[gnu::always_inline]] inline int32_t RankOf(float value) {
  const auto size = static_cast<int32_t>(BitsOf(value) & ~kSignBit);
  return BitsOf(value) >= kSignBit && IsFinite(value) ? -size : size;
}

// Finds the first stretch that holds the highest rank, and then searches that one alone.
template <typename V>
REPROFARM_SIMD int32_t Argmax(std::span<const float> row) {
  constexpr size_t kStretch = 512;
  int32_t best_rank = std::numeric_limits<int32_t>::min();
  size_t best = 0;
  for (size_t start = 0; start < row.size(); start += kStretch) {
    const size_t end = std::min(start + kStretch, row.size());
    int32_t rank = best_rank;
    for (size_t i = start; i < end; ++i) rank = std::max(rank, RankOf(row[i]));
    if (rank > best_rank) best = start;
    best_rank = rank;
  }
  while (RankOf(row[best]) != best_rank) ++best;
  return IsFinite(row[best]) ? static_cast<int32_t>(best) : kNonFiniteRow;
}

}  // namespace reprofarm::simd
