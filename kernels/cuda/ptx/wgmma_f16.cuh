// A warpgroup's FP16 tensor instructions, which only sm_90a has. Their sums are exact only for the
// operands of `block` arithmetic. wgmma.cuh has the calls that go around them.
#pragma once

#include "kernels/cuda/ptx/mma.cuh"
#include "kernels/cuda/ptx/wgmma.cuh"

namespace reprofarm::cuda {

// Returns the descriptor of rows of 128 swizzled bytes in shared memory. Adding 1 to a descriptor
// advances it by 16 bytes.
__device__ __forceinline__ uint64_t DescribeStrip(const void* first) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  constexpr uint64_t kEightRows = 1024 / 16;
  constexpr unsigned kAddressMask = 0x3FFFF;
  return kSwizzle128 | kEightRows << 32 | kEightRows << 16 |
         (SharedAddress(first) & kAddressMask) / 16;
}

// Keeps the compiler from moving a use of the sums across the calls around a product.
template <int kRuns>
__device__ __forceinline__ void Pin(Sums (&sums)[kRuns]) {
#pragma unroll
  for (int i = 0; i < 4 * kRuns; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

// The sums of a product with N columns, as the instruction names them and as operands.
#define REPROFARM_NAMES_32 "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18"
#define REPROFARM_NAMES_64 \
  REPROFARM_NAMES_32       \
  ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define REPROFARM_NAMES_96 \
  REPROFARM_NAMES_64       \
  ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50"
#define REPROFARM_NAMES_128 \
  REPROFARM_NAMES_96        \
  ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define REPROFARM_NAMES_160 \
  REPROFARM_NAMES_128       \
  ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82"
#define REPROFARM_NAMES_192 \
  REPROFARM_NAMES_160       \
  ", %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define REPROFARM_RUN(r) "+f"(sums[r][0]), "+f"(sums[r][1]), "+f"(sums[r][2]), "+f"(sums[r][3])
#define REPROFARM_RUNS(r) \
  REPROFARM_RUN(r), REPROFARM_RUN(r + 1), REPROFARM_RUN(r + 2), REPROFARM_RUN(r + 3)
#define REPROFARM_SUMS_32 REPROFARM_RUNS(0)
#define REPROFARM_SUMS_64 REPROFARM_SUMS_32, REPROFARM_RUNS(4)
#define REPROFARM_SUMS_96 REPROFARM_SUMS_64, REPROFARM_RUNS(8)
#define REPROFARM_SUMS_128 REPROFARM_SUMS_96, REPROFARM_RUNS(12)
#define REPROFARM_SUMS_160 REPROFARM_SUMS_128, REPROFARM_RUNS(16)
#define REPROFARM_SUMS_192 REPROFARM_SUMS_160, REPROFARM_RUNS(20)

// Each starts sums = a [64,16] times b [N,16], plus the sums as they were if `adds` is not 0. The
// first three operands count as outputs only so that the sums have the same numbers for every N.
#define REPROFARM_DEFINE_PRODUCT(N)                                                        \
  __device__ __forceinline__ void StartProduct(Sums(&sums)[N / 8], uint64_t a, uint64_t b, \
                                               int adds) {                                 \
    asm volatile(                                                                          \
        "{\n\t.reg .pred adds;\n\tsetp.ne.b32 adds, %2, 0;\n\t"                            \
        "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" REPROFARM_NAMES_##N     \
        "}, %0, %1, adds, 1, 1, 0, 0;\n\t}"                                                \
        : "+l"(a), "+l"(b), "+r"(adds), REPROFARM_SUMS_##N);                               \
  }

REPROFARM_DEFINE_PRODUCT(32)
REPROFARM_DEFINE_PRODUCT(64)
REPROFARM_DEFINE_PRODUCT(96)
REPROFARM_DEFINE_PRODUCT(128)
REPROFARM_DEFINE_PRODUCT(160)
REPROFARM_DEFINE_PRODUCT(192)

// The same with `a` in registers, as MultiplyHalves takes it, and with b [16,64] not transposed.
__device__ __forceinline__ void StartProduct(Sums (&sums)[8], const uint32_t (&a)[4], uint64_t b,
                                             int adds) {
  int unused = 0;
  asm volatile(
      "{\n\t.reg .pred adds;\n\tsetp.ne.b32 adds, %2, 0;\n\t"
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" REPROFARM_NAMES_64
      "}, {%35, %36, %37, %38}, %1, adds, 1, 1, 1;\n\t}"
      : "+r"(unused), "+l"(b), "+r"(adds), REPROFARM_SUMS_64
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
}

}  // namespace reprofarm::cuda
