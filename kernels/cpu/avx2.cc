// The vector layer of `cpu:avx2`, as vector/layer.h describes it.
#include <immintrin.h>

#define REPROFARM_SIMD [[gnu::target("avx2,fma,f16c")]]
#include "kernels/cpu/vector/table.h"

namespace reprofarm {
namespace {

struct Avx2 {
  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;
  static constexpr int kTileRows = 6;

  using Floats = __m256;
  using Doubles = __m256d;
  using Words [[gnu::vector_size(sizeof(Floats))]] = uint32_t;

  REPROFARM_SIMD static Floats Broadcast(float value) { return _mm256_set1_ps(value); }
  REPROFARM_SIMD static Floats Fma(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  REPROFARM_SIMD static Floats LoadF16(const uint16_t* from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  }

  REPROFARM_SIMD static Words MultiplyPairs(Words a, Words b) {
    return reinterpret_cast<Words>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
  }
  REPROFARM_SIMD static Floats ToFloats(Words words) {
    return _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(words));
  }

  REPROFARM_SIMD static Doubles Broadcast(double value) { return _mm256_set1_pd(value); }
  REPROFARM_SIMD static Doubles Fma(Doubles a, Doubles b, Doubles c) {
    return _mm256_fmadd_pd(a, b, c);
  }
  REPROFARM_SIMD static Doubles LoadIntegers(const int16_t* from) {
    return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadu_si64(from)));
  }
};

constexpr SimdKernels kKernels = simd::KernelTable<Avx2>("avx2");

}  // namespace

const SimdKernels& Avx2Kernels() { return kKernels; }

}  // namespace reprofarm
