// The vector layer of `cpu:neon`, as vector/layer.h describes it.
#include <arm_neon.h>

#define REPROFARM_SIMD  // Every AArch64 processor has NEON.
#include "kernels/cpu/vector/table.h"

namespace reprofarm {
namespace {

struct Neon {
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 32;
  static constexpr int kTileRows = 5;  // Each row also holds its x in a register.

  using Floats = float32x4_t;
  using Doubles = float64x2_t;
  using Words = uint32x4_t;

  static Floats Broadcast(float value) { return vdupq_n_f32(value); }
  static Floats Fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats LoadF16(const uint16_t* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
  }

  static Words MultiplyPairs(Words a, Words b) {
    const int16x8_t first = vreinterpretq_s16_u32(a);
    const int16x8_t second = vreinterpretq_s16_u32(b);
    return vreinterpretq_u32_s32(vpaddq_s32(vmull_s16(vget_low_s16(first), vget_low_s16(second)),
                                            vmull_high_s16(first, second)));
  }
  static Floats ToFloats(Words words) { return vcvtq_f32_s32(vreinterpretq_s32_u32(words)); }

  static Doubles Broadcast(double value) { return vdupq_n_f64(value); }
  static Doubles Fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
  static Doubles LoadIntegers(const int16_t* from) {
    return vcvtq_f64_s64(int64x2_t{from[0], from[1]});
  }
};

constexpr SimdKernels kKernels = simd::KernelTable<Neon>("neon");

}  // namespace

const SimdKernels& NeonKernels() { return kKernels; }

}  // namespace reprofarm
