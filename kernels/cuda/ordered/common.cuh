// What the product kernels share: reading packed weights, storing results, and finding a block's
// tile.
#pragma once

#include <cuda_fp16.h>

#include "kernels/cuda/ordered/gemm.h"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/math/ordered.h"

namespace reprofarm::cuda {

// The number of consecutive k in one 16-byte load of weights.
template <DType kType>
inline constexpr int kGroup = kGroupBytes / ElementBytes(kType);

// The first group of row n of w. Each next group is kPanel further on.
template <DType kType>
__device__ __forceinline__ const uint4* FirstGroup(const Tensor& w, int64_t n) {
  const int64_t groups = w.layout.padded_columns / kGroup<kType>;
  return static_cast<const uint4*>(w.data) + (n / kPanel * groups * kPanel) + (n % kPanel);
}

template <DType kType>
__device__ __forceinline__ void WidenGroup(uint4 group, float (&out)[kGroup<kType>]) {
  const uint32_t words[4] = {group.x, group.y, group.z, group.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (kType == DType::kF32) {
      out[i] = __uint_as_float(words[i]);
    } else if constexpr (kType == DType::kBf16) {
      out[2 * i] = __uint_as_float(words[i] << 16);
      out[2 * i + 1] = __uint_as_float(words[i] & 0xFFFF0000);
    } else {
      static_assert(kType == DType::kF16);
      out[2 * i] = __half2float(__ushort_as_half(words[i] & 0xFFFF));
      out[2 * i + 1] = __half2float(__ushort_as_half(words[i] >> 16));
    }
  }
}

// Whether every row of a matrix can be read or written 16 bytes at a time.
__device__ __forceinline__ bool HasAlignedRows(const Matrix& matrix) {
  return matrix.columns % 4 == 0 && reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0;
}

// Four values from `x`, of which only the first `valid` exist; the others read as zero.
__device__ __forceinline__ float4 LoadRaggedFour(const float* x, int valid) {
  return {valid > 0 ? x[0] : 0.0F, valid > 1 ? x[1] : 0.0F, valid > 2 ? x[2] : 0.0F,
          valid > 3 ? x[3] : 0.0F};
}

__device__ __forceinline__ float4 AddFour(float4 a, float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// Stores the finished y[m][n], and applies the product's `then` to it. `next` is y[m][n + 1].
__device__ __forceinline__ void StoreOne(const Product& product, int64_t m, int64_t n, float value,
                                         float next) {
  const Elementwise& then = product.then;
  if (!product.y_is_scratch) product.y.Row(m)[n] = value;
  if (then.kind == Elementwise::Kind::kNone || (then.Arity() == 2 && n % 2 == 1)) return;
  then.ApplyAfterProduct(value, next, then.out.Row(m)[then.Arity() == 2 ? n / 2 : n]);
}

// Finishes and stores the totals of y[m][n .. n + 3], as far as they exist. n is a multiple of 4.
__device__ __forceinline__ void StoreFour(const Product& product, int64_t m, int64_t n,
                                          float4 totals) {
  if (m >= product.y.rows || n >= product.y.columns) return;
  const Elementwise& then = product.then;
  const int64_t last = product.y.columns - 1;
  float4 y = {product.Finish(totals.x, n), product.Finish(totals.y, min(n + 1, last)),
              product.Finish(totals.z, min(n + 2, last)),
              product.Finish(totals.w, min(n + 3, last))};
  const bool adds = then.kind == Elementwise::Kind::kAdd;
  if (HasAlignedRows(product.y) &&
      (adds ? HasAlignedRows(then.out) : then.kind == Elementwise::Kind::kNone)) {
    if (!product.y_is_scratch) *reinterpret_cast<float4*>(product.y.Row(m) + n) = y;
    if (!adds) return;
    auto& out = *reinterpret_cast<float4*>(then.out.Row(m) + n);
    const float4 sum = AddFour(out, y);
    out = {Canonical(sum.x), Canonical(sum.y), Canonical(sum.z), Canonical(sum.w)};
    return;
  }
#pragma unroll 1
  for (int64_t column = n; column <= min(n + 3, last); ++column) {
    StoreOne(product, m, column, y.x, y.y);
    y = {y.y, y.z, y.w, y.w};
  }
}

struct TileOrigin {
  int64_t m;
  int64_t n;
};

// Neighbouring tiles take the same columns, so that the weights come from memory once.
__device__ __forceinline__ TileOrigin TileOriginOf(unsigned tile, const Matrix& y, int rows,
                                                   int columns) {
  const auto row_tiles = static_cast<unsigned>(CeilDiv(y.rows, rows));
  return {int64_t{tile % row_tiles} * rows, int64_t{tile / row_tiles} * columns};
}

}  // namespace reprofarm::cuda
