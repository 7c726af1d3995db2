// The operations of ReprofarmRows, written once for a team of threads that shares a row.
//
// Their sums are of integers, so they need no order, and zeros among the terms change nothing. That
// is why padding changes no bit wherever it lies. docs/pytorch-arithmetic.md defines them.
//
// A Team has:
//   ForEach(count, visit)   calls visit(i) for this thread's share of the indices below count
//   Max(value), Sum(value)  combine one value from each thread, and give each thread the result
//   IsLeader()              is true for one thread
#pragma once

#include "capi/math/array.h"
#include "capi/math/functions.h"

namespace reprofarm::capi {

// A sum of terms that are cut to whole units. The largest term is below 2^48 units.
class FixedSum {
 public:
  // `largest` has the bits of the largest magnitude among the terms.
  REPROFARM_HOST_DEVICE explicit FixedSum(uint32_t largest) : exponent_(ExponentOf(largest)) {}

  REPROFARM_HOST_DEVICE void Add(float term) {
    const uint32_t size = BitsOf(term) & ~kSignBit;
    const uint32_t exponent = ExponentOf(size);
    const uint32_t significand = size - ((exponent - 1) << 23);
    const uint32_t shift = exponent_ - exponent;
    const uint64_t units = (uint64_t{significand} << kLowBits) >> (shift < 63 ? shift : 63);
    const auto high = static_cast<int32_t>(units >> kLowBits);
    const auto low = static_cast<int32_t>(units & ((1U << kLowBits) - 1));
    const bool is_negative = size != BitsOf(term);
    high_ += is_negative ? -high : high;
    low_ += is_negative ? -low : low;
  }

  template <typename Team>
  REPROFARM_HOST_DEVICE double Total(const Team& team) const {
    const auto high = static_cast<double>(team.Sum(high_));
    const auto low = static_cast<double>(team.Sum(low_));
    const auto unit = BitCast<double>(uint64_t{exponent_ + 1023 - 127 - 23 - kLowBits} << 52);
    return Fma(high, double{1 << kLowBits}, low) * unit;
  }

 private:
  // The low and the high bits are summed apart, so that neither sum can overflow.
  static constexpr int kLowBits = 24;

  // Subnormal numbers share the exponent of the least normal one.
  REPROFARM_HOST_DEVICE static uint32_t ExponentOf(uint32_t size) {
    return (size >> 23) > 0 ? size >> 23 : 1;
  }

  uint32_t exponent_;
  int64_t high_ = 0;
  int64_t low_ = 0;
};

// The largest of key(i), or 0 if there is none.
template <typename Team, typename Key>
REPROFARM_HOST_DEVICE uint32_t LargestKey(const Team& team, int64_t count, const Key& key) {
  uint32_t largest = 0;
  team.ForEach(count, [&](int64_t i) {
    const uint32_t candidate = key(i);
    largest = candidate > largest ? candidate : largest;
  });
  return team.Max(largest);
}

template <typename Team, typename Term>
REPROFARM_HOST_DEVICE double SumOfTerms(const Team& team, int64_t count, const Term& term) {
  const uint32_t largest =
      LargestKey(team, count, [&](int64_t i) { return BitsOf(term(i)) & ~kSignBit; });
  if (largest > kInfinityBits) return NotANumber();
  if (largest == kInfinityBits) {
    const auto has = [&](float wanted) {
      return LargestKey(team, count, [&](int64_t i) { return term(i) == wanted ? 1U : 0U; }) > 0;
    };
    return (has(Infinity()) ? Infinity() : 0.0F) - (has(-Infinity()) ? Infinity() : 0.0F);
  }
  FixedSum sum(largest);
  team.ForEach(count, [&](int64_t i) { sum.Add(term(i)); });
  return sum.Total(team);
}

// It is NaN if any element is.
template <typename Team>
REPROFARM_HOST_DEVICE float LargestElement(const Team& team, int64_t count, Input x) {
  const uint32_t key = LargestKey(team, count, [&](int64_t i) {
    const uint32_t bits = BitsOf(Canonical(x[i]));
    return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  });
  return FloatFromBits((key & kSignBit) != 0 ? key & ~kSignBit : ~key);
}

template <typename Team>
REPROFARM_HOST_DEVICE void SoftmaxOfRow(const Team& team, const ReprofarmRows& job, Input x,
                                        Output out) {
  const float largest = LargestElement(team, job.columns, x);
  if (!IsFinite(largest)) {
    return team.ForEach(job.columns, [&](int64_t i) { out.Store(i, NotANumber()); });
  }
  FixedSum sum(BitsOf(1.0F));
  team.ForEach(job.columns, [&](int64_t i) { sum.Add(Exp(x[i] - largest)); });
  const double total = sum.Total(team);
  if (job.operation == kReprofarmSoftmax) {
    const auto divisor = static_cast<float>(total);
    team.ForEach(job.columns, [&](int64_t i) { out.Store(i, Exp(x[i] - largest) / divisor); });
  } else {
    const auto log = static_cast<float>(LogOfAny(total));
    team.ForEach(job.columns, [&](int64_t i) { out.Store(i, (x[i] - largest) - log); });
  }
}

// It has the bits of the separate operators that it stands for.
template <typename Team>
REPROFARM_HOST_DEVICE void RmsNormOfRow(const Team& team, const ReprofarmRows& job, Input x,
                                        Output out) {
  const double squares = SumOfTerms(team, job.columns, [&](int64_t i) { return x[i] * x[i]; });
  const auto mean = static_cast<float>(squares / static_cast<double>(job.columns));
  const float inverse = Evaluate(kReprofarmRsqrt, mean + job.epsilon, 0);
  const Input gains{job.gains, job.type};
  const bool rounds = job.operation == kReprofarmRmsNormRoundFirst;
  const bool adds_one = job.operation == kReprofarmRmsNormOnePlus;
  team.ForEach(job.columns, [&](int64_t i) {
    const float value = x[i] * inverse;
    out.Store(
        i, (rounds ? RoundTo(job.x_type, value) : value) * (adds_one ? 1.0F + gains[i] : gains[i]));
  });
}

template <typename Team>
REPROFARM_HOST_DEVICE void ApplyToRow(const Team& team, const ReprofarmRows& job, int64_t row) {
  const Input x = Input{job.x, job.x_type}.From(row * job.columns);
  const Output out{job.out, job.type};
  switch (job.operation) {
    case kReprofarmSum:
    case kReprofarmMean: {
      const double sum = SumOfTerms(team, job.columns, [&](int64_t i) { return x[i]; });
      const double count = job.operation == kReprofarmMean ? static_cast<double>(job.columns) : 1;
      if (team.IsLeader()) out.Store(row, static_cast<float>(sum / count));
      return;
    }
    case kReprofarmRunningSum: {
      if (!team.IsLeader()) return;
      double sum = 0;
      for (int64_t i = 0; i < job.columns; ++i) {
        sum += x[i];
        out.Store((row * job.columns) + i, static_cast<float>(sum));
      }
      return;
    }
    case kReprofarmSoftmax:
    case kReprofarmLogSoftmax:
      return SoftmaxOfRow(team, job, x, out.From(row * job.columns));
    case kReprofarmRmsNorm:
    case kReprofarmRmsNormRoundFirst:
    case kReprofarmRmsNormOnePlus:
      return RmsNormOfRow(team, job, x, out.From(row * job.columns));
  }
}

}  // namespace reprofarm::capi
