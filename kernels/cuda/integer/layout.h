// The layout of an `integer` product's operands in a GPU's memory.
//
// An integer is a sum of signed bytes, its digits, times powers of 256. A stage is kStageDepth
// consecutive k. Both operands are stored as the tensor cores read them from shared memory, so that
// one stage of a tile is one run of bytes.
#pragma once

#include <cstdint>

#include "kernels/math/integer.h"
#include "kernels/tensor.h"

namespace reprofarm::cuda {

inline constexpr int kWeightDigits = kWeightBits / 8;
inline constexpr int kActivationDigits = kActivationBits / 8;

// An atom is one digit of eight rows, for the k of one stage.
inline constexpr int kStageShift = 6;
inline constexpr int kStageDepth = 1 << kStageShift;
inline constexpr int kAtomRows = 8;
inline constexpr int kAtomBytes = kAtomRows * kStageDepth;

// The 16-byte pieces of each row are permuted, so that those of eight rows fall in different banks.
// This is wgmma's 64-byte swizzle.
REPROFARM_HOST_DEVICE int OffsetInAtom(int row, int k) {
  return (row * kStageDepth) + (k ^ (row / 2 * 16));
}

// Takes the lowest digit off `integer`.
REPROFARM_HOST_DEVICE uint8_t TakeDigit(int32_t& integer) {
  const auto digit = static_cast<uint8_t>(integer);
  integer = (integer + 128) >> 8;
  return digit;
}

// A panel has 128 rows of w, which are columns of y. Its stage is
// [half][digit][warp][parity][atom]: each of a half's four warps has 16 rows, the even ones first,
// so that a thread ends up with two neighbouring columns of y.
inline constexpr int kIntegerPanelShift = 7;
inline constexpr int kIntegerPanel = 1 << kIntegerPanelShift;
inline constexpr int kWarpColumns = 2 * kAtomRows;
inline constexpr int kHalfColumns = kIntegerPanel / 2;
inline constexpr int kWeightDigitBytes = kHalfColumns * kStageDepth;
inline constexpr int kHalfStageBytes = kWeightDigits * kWeightDigitBytes;

inline Layout IntegerLayout(int64_t k) {
  return {.panel_shift = kIntegerPanelShift,
          .group_shift = kStageShift,
          .padded_columns = RoundUp(k, kStageDepth)};
}

// Where the low digit of a panel's row n lies in a stage.
REPROFARM_HOST_DEVICE int OffsetInWeightStage(int n, int k) {
  const int atom = (n % kHalfColumns / kWarpColumns * 2) + (n % 2);
  return (n / kHalfColumns * kHalfStageBytes) + (atom * kAtomBytes) +
         OffsetInAtom(n % kWarpColumns / 2, k);
}

// The rounded weights, stored as [panel][stage].
struct WeightDigits {
  explicit WeightDigits(const Tensor& w)
      : parts(w), stages(w.layout.padded_columns / kStageDepth) {}

  // Returns the given stage of the half panel that contains row n.
  REPROFARM_HOST_DEVICE uint8_t* Half(int64_t n, int64_t stage) const {
    const int64_t panel_stage = ((n >> kIntegerPanelShift) * stages) + stage;
    return reinterpret_cast<uint8_t*>(parts.integers) +
           (((2 * panel_stage) + (n / kHalfColumns % 2)) * kHalfStageBytes);
  }

  // The high digit is kWeightDigitBytes further on.
  REPROFARM_HOST_DEVICE uint8_t* LowDigit(int64_t n, int64_t k) const {
    return Half(n, k >> kStageShift) + OffsetInWeightStage(static_cast<int>(n % kHalfColumns),
                                                           static_cast<int>(k % kStageDepth));
  }

  IntegerWeights parts;
  int64_t stages;
};

// A kFixed16 tensor, read as the values that it stands for.
struct RoundedWeights {
  explicit RoundedWeights(const Tensor& w) : digits(w), rows(w.rows), columns(w.columns) {}

  REPROFARM_HOST_DEVICE float Load(int64_t n, int64_t k) const {
    const auto* low = reinterpret_cast<const int8_t*>(digits.LowDigit(n, k));
    return RoundSum(low[0] + (256 * low[kWeightDigitBytes]), digits.parts.exponents[n]);
  }

  WeightDigits digits;
  int64_t rows;
  int64_t columns;
};

// The rounded x: [stage][group of eight rows][digit][atom], and then the rows' exponents. The last
// group's rows beyond M are unspecified.
struct ActivationDigits {
  static constexpr int kGroupBytes = kActivationDigits * kAtomBytes;

  static int64_t DigitBytes(int64_t m, int64_t k) {
    return CeilDiv(k, kStageDepth) * CeilDiv(m, kAtomRows) * kGroupBytes;
  }
  static int64_t Bytes(int64_t m, int64_t k) {
    return DigitBytes(m, k) + (RoundUp(m, kAtomRows) * int64_t{sizeof(int32_t)});
  }

  ActivationDigits(void* scratch, const Matrix& x)
      : digits(static_cast<uint8_t*>(scratch)),
        exponents(reinterpret_cast<int32_t*>(digits + DigitBytes(x.rows, x.columns))),
        groups(CeilDiv(x.rows, kAtomRows)) {}

  REPROFARM_HOST_DEVICE uint8_t* Group(int64_t stage, int64_t group) const {
    return digits + (((stage * groups) + group) * kGroupBytes);
  }

  uint8_t* digits;
  int32_t* exponents;
  int64_t groups;
};

}  // namespace reprofarm::cuda
