// Every step is in FP64 and exact, so only std::trunc loses bits. Infinities and NaNs pass through
// it by themselves. The loops over lanes are written so that compilers vectorise them.
#include "kernels/tensor_cores/model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/float_environment.h"

namespace reprofarm {
namespace {

constexpr int kLanes = 16;         // The columns of y that are computed together.
constexpr int kLargestGroup = 32;  // K is padded with zeros to a multiple of this.
constexpr int kChunkDepth = 128;   // So many k of the lanes' weights stay in L1.
constexpr double kLeastNormal = 0x1p-126;
constexpr double kOverflow = 0x1p128;

using Lanes = std::array<double, kLanes>;

// An operand, and two to the power of the exponent that it counts with. A zero has the power 0.
struct Factor {
  double value = 0;
  double power = 0;
};

struct LaneFactors {
  Lanes values;
  Lanes powers;
};

// The power of two at or below the magnitude, within [least, kOverflow].
[[gnu::always_inline]] inline double PowerOf(double value, double least) {
  const auto power = BitCast<double>(BitCast<uint64_t>(value) & 0x7FF0000000000000);
  const double raised = power > least ? power : least;
  return raised < kOverflow ? raised : kOverflow;
}

class Model {
 public:
  Model(TensorType type, const TensorRule& rule)
      : type_(type),
        rule_(rule),
        least_power_(
            std::ldexp(1.0, 1 - ExponentBias(rule.goes_through_f16 ? TensorType::kF16 : type))),
        least_largest_(std::ldexp(1.0, rule.least_exponent)),
        kept_unit_(std::ldexp(1.0, -rule.kept_bits)),
        result_unit_(std::ldexp(1.0, -rule.result_bits)) {}

  // The factor that comes at this place of a row's sum.
  Factor FactorAt(const Tensor& operand, int64_t row, int64_t place) const {
    // Through FP16, the k with bit 1 clear make up the first group of each 32.
    const int64_t k = rule_.goes_through_f16
                          ? (place & ~int64_t{30}) | ((place & 14) << 1) | ((place & 16) >> 3)
                          : place;
    if (row >= operand.rows || k >= operand.columns) return {};
    const double value = RoundTo(type_, operand.Load(row, k));
    return {.value = value, .power = value == 0 ? 0 : PowerOf(value, least_power_)};
  }

  [[gnu::always_inline]] void AddProducts(const Factor* x, const LaneFactors* w, int64_t depth,
                                          Lanes& sums) const {
    if (!rule_.goes_through_f16) {
      for (int64_t k = 0; k < depth; k += rule_.group) AddGroup(x + k, w + k, sums);
      return;
    }
    for (int64_t k = 0; k < depth; k += kLargestGroup) {
      Lanes part{};
      AddGroup(x + k, w + k, part);
      AddGroup(x + k + rule_.group, w + k + rule_.group, part);
      for (int i = 0; i < kLanes; ++i)
        sums[i] = static_cast<float>(part[i]) + static_cast<float>(sums[i]);
    }
  }

 private:
  [[gnu::always_inline]] void AddGroup(const Factor* x, const LaneFactors* w, Lanes& sums) const {
    Lanes largest;
    for (int i = 0; i < kLanes; ++i)
      largest[i] = sums[i] == 0 ? least_largest_ : PowerOf(sums[i], kLeastNormal);
    for (int k = 0; k < rule_.group; ++k) {
#pragma GCC unroll 1
      for (int i = 0; i < kLanes; ++i) {
        const double power = x[k].power * w[k].powers[i];
        largest[i] = power > largest[i] ? power : largest[i];
      }
    }

    Lanes scales;
    Lanes totals;
    for (int i = 0; i < kLanes; ++i) {
      scales[i] = Inverse(largest[i] * kept_unit_);
      totals[i] = std::trunc(sums[i] * scales[i]);
    }
    for (int k = 0; k < rule_.group; ++k) {
#pragma GCC unroll 1
      for (int i = 0; i < kLanes; ++i)
        totals[i] += std::trunc(x[k].value * w[k].values[i] * scales[i]);
    }

    for (int i = 0; i < kLanes; ++i) {
      const double exact = totals[i] * (largest[i] * kept_unit_);
      const double unit = PowerOf(exact, kLeastNormal) * result_unit_;
      const double cut = (std::trunc(exact * Inverse(unit)) * unit) + 0.0;
      sums[i] = std::abs(cut) >= kOverflow ? cut * HUGE_VAL : cut;
    }
  }

  // 1 / power, for a power of two.
  [[gnu::always_inline]] static double Inverse(double power) {
    return BitCast<double>(0x7FE0000000000000 - BitCast<uint64_t>(power));
  }

  TensorType type_;
  TensorRule rule_;
  double least_power_;
  double least_largest_;
  double kept_unit_;
  double result_unit_;
};

// Computes kLanes columns of y, from column `first` on. The clones differ in speed alone. They are
// left out under ThreadSanitizer, which crashes because the loader picks one before it has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void MultiplyLanes(const Model& model, const Product& product, const Factor* x, int64_t first) {
  const int64_t lanes = std::min<int64_t>(kLanes, product.y.columns - first);
  const int64_t depth = RoundUp(product.x.columns, kLargestGroup);
  for (int64_t m = 0; m < product.y.rows; ++m) {
    for (int64_t n = first; n < first + lanes; ++n)
      product.y.Row(m)[n] = product.bias == nullptr ? 0 : Canonical(product.bias[n]);
  }
  std::array<LaneFactors, kChunkDepth> w;
  for (int64_t start = 0; start < depth; start += kChunkDepth) {
    const int64_t count = std::min<int64_t>(kChunkDepth, depth - start);
    for (int i = 0; i < kLanes; ++i) {
      for (int64_t k = 0; k < count; ++k) {
        const Factor factor = model.FactorAt(product.w, first + i, start + k);
        w[k].values[i] = factor.value;
        w[k].powers[i] = factor.power;
      }
    }
    for (int64_t m = 0; m < product.y.rows; ++m) {
      float* y = product.y.Row(m) + first;
      Lanes sums{};
      std::copy_n(y, lanes, sums.begin());
      model.AddProducts(x + (m * depth) + start, w.data(), count, sums);
      for (int64_t i = 0; i < lanes; ++i) y[i] = Canonical(static_cast<float>(sums[i]));
    }
  }
}

}  // namespace

int64_t ModelScratchBytes(int64_t m, int64_t k) {
  return m * RoundUp(k, kLargestGroup) * int64_t{sizeof(Factor)};
}

void MultiplyByModel(TensorType type, const TensorRule& rule, const Product& product, void* scratch,
                     const ForEachIndex& for_each) {
  const Model model(type, rule);
  const int64_t depth = RoundUp(product.x.columns, kLargestGroup);
  auto* x = static_cast<Factor*>(scratch);
  for_each(product.y.rows, [&](int64_t m) {
    const Tensor operand = product.x.AsTensor();
    for (int64_t k = 0; k < depth; ++k) x[(m * depth) + k] = model.FactorAt(operand, m, k);
  });
  for_each(CeilDiv(product.y.columns, kLanes),
           [&](int64_t i) { MultiplyLanes(model, product, x, i * kLanes); });
}

void MultiplyByModel(TensorType type, const TensorRule& rule, const Product& product) {
  const DefaultFloatEnvironment environment;
  std::vector<Factor> scratch(product.x.rows * RoundUp(product.x.columns, kLargestGroup));
  MultiplyByModel(type, rule, product, scratch.data(),
                  [](int64_t count, const std::function<void(int64_t)>& work) {
                    for (int64_t i = 0; i < count; ++i) work(i);
                  });
}

}  // namespace reprofarm
