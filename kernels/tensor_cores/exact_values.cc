#include "kernels/tensor_cores/exact_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace reprofarm {
namespace {

struct RowChoice {
  int64_t pattern;
  float scale;  // From 2^-4 to 2^3, which keeps every element inside every type's range.
};

RowChoice ChooseRow(uint64_t key, int64_t index) {
  const uint64_t random = Mix(~key + static_cast<uint64_t>(index));
  return {.pattern = static_cast<int64_t>(random % ExactValues::kPatterns),
          .scale = static_cast<float>(1 << (random >> 61)) / 16};
}

// An odd integer of either sign, whose magnitude is below 2^bits.
float OddInteger(uint64_t key, int64_t index, int bits) {
  const uint64_t random = Mix(key + static_cast<uint64_t>(index));
  const auto magnitude = static_cast<float>((random >> (64 - bits)) | 1);
  return (random & 1) == 0 ? magnitude : -magnitude;
}

}  // namespace

// Each k gives the long significand to either x or w. A pattern of x that keeps only one k in 2^t
// may have t more bits, and so some patterns reach the low bits that a long sum leaves idle.
ExactValues::ExactValues(const ExactRange& range, DType weights, int64_t k, uint64_t seed)
    : k_(k),
      x_key_(Mix(Mix(seed))),
      w_key_(Mix(Mix(seed) + 1)),
      x_(kPatterns * k),
      w_(kPatterns * k) {
  constexpr std::array kThinnings = {0, 0, 3, 11};
  const auto depth_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(k - 1)));
  const int product_bits = range.sum_bits - depth_bits;
  const int long_bits =
      std::min({range.operand_bits, FieldsOf(weights).fraction + 1, std::max(product_bits - 1, 4)});
  const int short_bits = std::clamp(product_bits - range.operand_bits, 1, long_bits);
  for (int64_t pattern = 0; pattern < kPatterns; ++pattern) {
    const int thinning = std::min(
        std::max(kThinnings[pattern * 4 / kPatterns], long_bits + 1 - product_bits), depth_bits);
    const int64_t period = int64_t{1} << thinning;
    for (int64_t i = 0; i < k; ++i) {
      const int64_t index = (pattern * k) + i;
      const int w_bits = Mix(static_cast<uint64_t>(i)) % 2 == 0 ? long_bits : short_bits;
      w_[index] = OddInteger(w_key_, index, w_bits);
      if (i % period != pattern % std::min(period, k)) continue;
      x_[index] =
          OddInteger(x_key_, index, std::min(range.operand_bits, product_bits + thinning - w_bits));
    }
  }
}

void ExactValues::Scale(const std::vector<float>& patterns, uint64_t key, int64_t index,
                        std::span<float> row) const {
  const RowChoice choice = ChooseRow(key, index);
  for (int64_t i = 0; i < k_; ++i) row[i] = patterns[(choice.pattern * k_) + i] * choice.scale;
}

void ExactValues::YRow(int64_t m, std::span<float> row) {
  if (sums_.empty()) {
    const std::vector<int32_t> x(x_.begin(), x_.end());
    const std::vector<int32_t> w(w_.begin(), w_.end());
    sums_.resize(kPatterns * kPatterns);
    for (int64_t i = 0; i < std::ssize(sums_); ++i) {
      const auto first = x.begin() + (i / kPatterns * k_);
      sums_[i] = static_cast<float>(
          std::inner_product(first, first + k_, w.begin() + (i % kPatterns * k_), int32_t{0}));
    }
  }
  const RowChoice of_x = ChooseRow(x_key_, m);
  for (int64_t n = 0; n < std::ssize(row); ++n) {
    const RowChoice of_w = ChooseRow(w_key_, n);
    row[n] = sums_[(of_x.pattern * kPatterns) + of_w.pattern] * of_x.scale * of_w.scale;
  }
}

}  // namespace reprofarm
