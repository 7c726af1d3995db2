// The AVX2 entries of SimdKernels.
#pragma once

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/operands.h"

#ifdef __x86_64__

// Set on each function and not on the file: with -mavx2, the linker could pick this file's copy of
// a shared inline function for the whole program, which would then not start on older processors.
#define REPROFARM_AVX2 [[gnu::target("avx2,fma,f16c")]]

namespace reprofarm::avx2 {

inline constexpr int64_t kLanes = 8;

REPROFARM_AVX2 void MultiplyPanel(const Product& product, int64_t panel);
REPROFARM_AVX2 void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out);
REPROFARM_AVX2 void Apply(const Elementwise& operation, const float* y, int64_t count, float* out);

}  // namespace reprofarm::avx2

#endif
