// The inline PTX that only the screens use.
#pragma once

namespace reprofarm::cuda {

__device__ __forceinline__ int MultiprocessorId() {
  int id = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

// These are the special-function unit's own instructions. PTX does not define their bits.
#define REPROFARM_APPROXIMATION(Name, instruction)          \
  __device__ __forceinline__ float Name(float value) {      \
    asm volatile(instruction ".f32 %0, %0;" : "+f"(value)); \
    return value;                                           \
  }

REPROFARM_APPROXIMATION(RoughExp2, "ex2.approx.ftz")
REPROFARM_APPROXIMATION(RoughLog2, "lg2.approx.ftz")
REPROFARM_APPROXIMATION(RoughReciprocal, "rcp.approx.ftz")
REPROFARM_APPROXIMATION(RoughInverseRoot, "rsqrt.approx.ftz")
REPROFARM_APPROXIMATION(RoughRoot, "sqrt.approx.ftz")
REPROFARM_APPROXIMATION(RoughSine, "sin.approx.ftz")
REPROFARM_APPROXIMATION(RoughCosine, "cos.approx.ftz")
REPROFARM_APPROXIMATION(RoughTanh, "tanh.approx")

#undef REPROFARM_APPROXIMATION

}  // namespace reprofarm::cuda
