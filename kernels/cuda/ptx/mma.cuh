// The inline PTX of a warp's tensor instructions. The integer sums are always exact, and the FP16
// sums only for the operands of `block` arithmetic.
#pragma once

#include <cstdint>

#include "kernels/cuda/ptx/basic.cuh"

namespace reprofarm::cuda {

// Loads four blocks of eight rows of 16 bytes. Lane 8b + r names row r of block b, and lane 4r + i
// gets word i of row r of each.
__device__ __forceinline__ void LoadFourBlocks(const void* shared_row, uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
}

// The same, but each block is transposed, as a matrix of 16-bit elements.
__device__ __forceinline__ void LoadFourBlocksTransposed(const void* shared_row,
                                                         uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
}

// Lane 4r + i's part of a [16,8] matrix: columns 2i and 2i + 1 of row r, and then of row r + 8.
using Sums = float[4];

// sums [16,8] += a [16,16] times b [8,16], in FP16. The blocks of `a` go down and then across.
__device__ __forceinline__ void MultiplyHalves(Sums& sums, const uint32_t (&a)[4], uint32_t b_first,
                                               uint32_t b_second) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, "
        "%1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b_first : b_second));
  }
#endif
}

// sums [16,8] += a [16,32] times b [8,32], in signed bytes. The blocks of `a` go down and then
// across.
__device__ __forceinline__ void MultiplyBytes(int32_t (&sums)[4], const uint32_t (&a)[4],
                                              uint32_t b_first, uint32_t b_second) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
#else
#pragma unroll
  for (int block = 0; block < 4; ++block) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[block % 2 * 2]), "+r"(sums[block % 2 * 2 + 1])
        : "r"(a[block]), "r"(block < 2 ? b_first : b_second));
  }
#endif
}

}  // namespace reprofarm::cuda
