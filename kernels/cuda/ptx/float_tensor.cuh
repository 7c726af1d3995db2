// The inline PTX of the float tensor instructions, for each TensorType. They round differently in
// each generation, so only the `tensor-*` arithmetics and the screens may use them. Each takes 32
// bytes of every row, and has the same fragments as the FP16 instruction.
#pragma once

#include "kernels/cuda/ptx/mma.cuh"
#include "kernels/math/tensor_types.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/ptx/wgmma_f16.cuh"
#endif

namespace reprofarm::cuda {

#define REPROFARM_MMA(shape, type)                                                    \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second))

// sums [16,8] += a times b, for one warp. It traps where the target lacks the type.
template <TensorType kType>
__device__ __forceinline__ void MultiplyFloats(Sums& sums, const uint32_t (&a)[4], uint32_t b_first,
                                               uint32_t b_second) {
  if constexpr (kType == TensorType::kF16) {
    MultiplyHalves(sums, a, b_first, b_second);
#if __CUDA_ARCH__ >= 800
  } else if constexpr (kType == TensorType::kBf16) {
    REPROFARM_MMA("m16n8k16", "bf16");
  } else if constexpr (kType == TensorType::kTf32) {
    REPROFARM_MMA("m16n8k8", "tf32");
#endif
#if __CUDA_ARCH__ >= 890
  } else if constexpr (kType == TensorType::kE4m3) {
    REPROFARM_MMA("m16n8k32", "e4m3");
  } else if constexpr (kType == TensorType::kE5m2) {
    REPROFARM_MMA("m16n8k32", "e5m2");
#endif
  } else {
    __trap();
  }
}

#undef REPROFARM_MMA

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// The first three operands count as outputs only so that the sums have the numbers of the names.
#define REPROFARM_WGMMA(shape, type, transposes)                            \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." type "." type  \
               " {" REPROFARM_NAMES_128 "}, %0, %1, 1, 1, 1" transposes ";" \
               : "+l"(a), "+l"(b), "+r"(unused), REPROFARM_SUMS_128)

// Starts sums [64,128] += a times b, for one warpgroup.
template <TensorType kType>
__device__ __forceinline__ void StartFloatProduct(Sums (&sums)[16], uint64_t a, uint64_t b) {
  int unused = 0;
  if constexpr (kType == TensorType::kBf16) REPROFARM_WGMMA("m64n128k16", "bf16", ", 0, 0");
  if constexpr (kType == TensorType::kF16) REPROFARM_WGMMA("m64n128k16", "f16", ", 0, 0");
  if constexpr (kType == TensorType::kTf32) REPROFARM_WGMMA("m64n128k8", "tf32", "");
  if constexpr (kType == TensorType::kE4m3) REPROFARM_WGMMA("m64n128k32", "e4m3", "");
  if constexpr (kType == TensorType::kE5m2) REPROFARM_WGMMA("m64n128k32", "e5m2", "");
}

#undef REPROFARM_WGMMA

#endif

// Makes this thread's stores to shared memory visible to wgmma, once the block has synchronised.
__device__ __forceinline__ void PublishToTensorCores() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

}  // namespace reprofarm::cuda
