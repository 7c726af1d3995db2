// The layout of `block` arithmetic's operands in a GPU's memory. They are FP16, and lie as the
// tensor cores read them from shared memory, so that a copy moves plain runs of bytes.
//
// A strip is 64 consecutive columns of some rows. Each of its rows is eight chunks of 16 bytes,
// which are permuted as wgmma's 128-byte swizzle has them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/attention.h"

namespace reprofarm::cuda {

inline constexpr int kStripShift = 6;
inline constexpr int kStripDepth = 1 << kStripShift;
inline constexpr int kStripRowBytes = 2 * kStripDepth;
inline constexpr int kStripsInBlock = kBlockDepth / kStripDepth;
inline constexpr int kChunkElements = 8;
inline constexpr int kChunkBytes = 2 * kChunkElements;
inline constexpr int kRowChunks = kStripDepth / kChunkElements;
inline constexpr int kSwizzledRows = 8;  // The permutation repeats after this many rows.

REPROFARM_HOST_DEVICE int OffsetInStrip(int row, int chunk) {
  return (row * kStripRowBytes) + ((chunk ^ (row % kSwizzledRows)) * kChunkBytes);
}

inline Tensor StripTensor(int64_t rows, int64_t columns, int panel_shift, int64_t padded_columns) {
  return {.dtype = DType::kF16,
          .rows = rows,
          .columns = columns,
          .layout = {.panel_shift = panel_shift,
                     .group_shift = kStripShift,
                     .padded_columns = padded_columns,
                     .is_swizzled = true},
          .is_scaled = true};
}

// A product's K is padded with zeros to pairs of strips, which some kernels take at once.
REPROFARM_HOST_DEVICE int64_t PaddedDepth(int64_t k) { return RoundUp(k, 2 * kStripDepth); }

// Weights are [panel][strip]. A panel has 32 rows of w, which are columns of y.
inline constexpr int kBlockPanelShift = 5;
inline constexpr int kBlockPanel = 1 << kBlockPanelShift;
inline constexpr int kPanelStripBytes = kBlockPanel * kStripRowBytes;

inline Tensor BlockWeightShape(int64_t n, int64_t k) {
  return StripTensor(n, k, kBlockPanelShift, PaddedDepth(k));
}

// Keys and values are both [key block][strip]. A head has 1, 2, 4 or 8 strips, padded with zeros.
inline constexpr int kKeyBlockShift = 7;
inline constexpr int kKeyStripBytes = kBlockKeys * kStripRowBytes;
static_assert(kBlockKeys == 1 << kKeyBlockShift);

inline int HeadStrips(int64_t size) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(CeilDiv(size, kStripDepth))));
}

inline KvCache BlockCacheShape(const Heads& heads, int64_t slots) {
  const Tensor shape = StripTensor(heads.keys * slots, heads.size, kKeyBlockShift,
                                   int64_t{HeadStrips(heads.size)} * kStripDepth);
  return {shape, shape, slots};
}

// The rounded x of a product: [strip][row], and then the scales [block][row]. The rows are padded
// to a multiple of eight with unspecified contents.
struct RoundedX {
  static int64_t Bytes(int64_t m, int64_t k) {
    return RoundUp(m, kSwizzledRows) *
           ((2 * PaddedDepth(k)) + (CeilDiv(k, kBlockDepth) * int64_t{sizeof(float)}));
  }

  RoundedX(void* scratch, const Matrix& x)
      : data(static_cast<std::byte*>(scratch)),
        rows(RoundUp(x.rows, kSwizzledRows)),
        strips(static_cast<int>(PaddedDepth(x.columns) / kStripDepth)),
        blocks(static_cast<int>(CeilDiv(x.columns, kBlockDepth))) {}

  REPROFARM_HOST_DEVICE std::byte* Row(int strip, int64_t row) const {
    return data + (((strip * rows) + row) * kStripRowBytes);
  }
  REPROFARM_HOST_DEVICE float* Scales(int block) const {
    return reinterpret_cast<float*>(Row(strips, 0)) + (block * rows);
  }

  std::byte* data;
  int64_t rows;
  int strips;
  int blocks;
};

}  // namespace reprofarm::cuda
