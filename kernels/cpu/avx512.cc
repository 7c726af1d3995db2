// The vector layer of `cpu:avx512`, as vector/layer.h describes it.
#include <immintrin.h>

#define REPROFARM_SIMD [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]]
#include "kernels/cpu/vector/table.h"

namespace reprofarm {
namespace {

struct Avx512 {
  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;
  static constexpr int kTileRows = 12;

  using Floats = __m512;
  using Doubles = __m512d;
  using Words [[gnu::vector_size(sizeof(Floats))]] = uint32_t;

  REPROFARM_SIMD static Floats Broadcast(float value) { return _mm512_set1_ps(value); }
  REPROFARM_SIMD static Floats Fma(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  // GCC 12 warns of an uninitialised value inside the form that takes no mask.
  REPROFARM_SIMD static Floats LoadF16(const uint16_t* from) {
    constexpr __mmask16 kAllLanes = 0xFFFF;
    return _mm512_maskz_cvtph_ps(kAllLanes,
                                 _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
  }

  REPROFARM_SIMD static Words MultiplyPairs(Words a, Words b) {
    return reinterpret_cast<Words>(
        _mm512_madd_epi16(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
  }
  REPROFARM_SIMD static Floats ToFloats(Words words) {
    constexpr __mmask16 kAllLanes = 0xFFFF;
    return _mm512_maskz_cvtepi32_ps(kAllLanes, reinterpret_cast<__m512i>(words));
  }

  REPROFARM_SIMD static Doubles Broadcast(double value) { return _mm512_set1_pd(value); }
  REPROFARM_SIMD static Doubles Fma(Doubles a, Doubles b, Doubles c) {
    return _mm512_fmadd_pd(a, b, c);
  }
  REPROFARM_SIMD static Doubles LoadIntegers(const int16_t* from) {
    constexpr __mmask8 kAllLanes = 0xFF;
    return _mm512_maskz_cvtepi32_pd(
        kAllLanes, _mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
};

constexpr SimdKernels kKernels = simd::KernelTable<Avx512>("avx512");

}  // namespace

const SimdKernels& Avx512Kernels() { return kKernels; }

}  // namespace reprofarm
