// Kernels that measure peak rates: one only reads memory, and one only does FMAs.
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 4;
constexpr int kReadersPerSm = 64;
constexpr int kInFlight = 8;
constexpr int kFmaRounds = 1 << 16;

// Keeps the compiler from dropping the work.
__device__ uint32_t sink;

__global__ void __launch_bounds__(kThreads) ReadVectors(const uint4* memory, int64_t count) {
  WaitForPreviousKernel();
  uint32_t bits = 0;
  constexpr int64_t kStep = kThreads * kInFlight;
  for (int64_t first = blockIdx.x * kStep; first + kStep <= count; first += gridDim.x * kStep) {
    uint4 vectors[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      vectors[i] = __ldcs(memory + first + i * kThreads + threadIdx.x);
#pragma unroll
    for (const uint4& vector : vectors) bits ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  if (bits == kCanonicalNanBits) sink = bits;
}

__global__ void __launch_bounds__(kThreads) ChainFmas(float factor) {
  WaitForPreviousKernel();
  float chains[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) chains[i] = static_cast<float>(threadIdx.x + i);
#pragma unroll 64
  for (int round = 0; round < kFmaRounds; ++round) {
#pragma unroll
    for (float& chain : chains) chain = Fma(chain, factor, 1.0F);
  }
  uint32_t bits = 0;
#pragma unroll
  for (const float chain : chains) bits ^= BitsOf(chain);
  if (bits == kCanonicalNanBits) sink = bits;
}

}  // namespace

void ReadAllBytes(const void* memory, int64_t bytes, int multiprocessors, const Queue& queue) {
  const int64_t count = bytes / sizeof(uint4);
  Launch(queue, ReadVectors, {dim3(multiprocessors * kReadersPerSm), kThreads},
         static_cast<const uint4*>(memory), count);
}

int64_t RepeatFmas(int multiprocessors, const Queue& queue) {
  const int blocks = multiprocessors * kBlocksPerSm;
  Launch(queue, ChainFmas, {dim3(blocks), kThreads}, 0.75F);
  return int64_t{blocks} * kThreads * kInFlight * kFmaRounds;
}

}  // namespace reprofarm::cuda
