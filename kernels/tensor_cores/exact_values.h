// The operands of `values = "exact"`: integers whose product needs no rounding, so that every
// library, order and generation gives the same bits. docs/numerics.md defines them.
//
// Each row is one of a few patterns, times a power of two. The whole of y therefore follows from a
// small table, at any size.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/arithmetic.h"

namespace reprofarm {

class ExactValues {
 public:
  static constexpr int64_t kPatterns = 64;
  static constexpr int64_t kMaxDepth = int64_t{1} << 17;

  // `weights` is the type in which w is stored. K is from 1 to kMaxDepth.
  ExactValues(const ExactRange& range, DType weights, int64_t k, uint64_t seed);

  // These fill a row of K elements.
  void XRow(int64_t m, std::span<float> row) const { Scale(x_, x_key_, m, row); }
  void WRow(int64_t n, std::span<float> row) const { Scale(w_, w_key_, n, row); }
  // Fills the first elements of a row of y. The first call computes the table.
  void YRow(int64_t m, std::span<float> row);

 private:
  void Scale(const std::vector<float>& patterns, uint64_t key, int64_t index,
             std::span<float> row) const;

  int64_t k_;
  uint64_t x_key_;
  uint64_t w_key_;
  std::vector<float> x_;  // [kPatterns][K]
  std::vector<float> w_;
  std::vector<float> sums_;  // [kPatterns][kPatterns]
};

}  // namespace reprofarm
