// Builds the table of all kernels for one vector layer.
#pragma once

#include <string_view>

#include "kernels/cpu/simd_kernels.h"
#include "kernels/cpu/vector/argmax.h"
#include "kernels/cpu/vector/attention.h"
#include "kernels/cpu/vector/block_attention.h"
#include "kernels/cpu/vector/block_gemm.h"
#include "kernels/cpu/vector/ceilings.h"
#include "kernels/cpu/vector/delta.h"
#include "kernels/cpu/vector/elements.h"
#include "kernels/cpu/vector/elementwise.h"
#include "kernels/cpu/vector/gemm.h"
#include "kernels/cpu/vector/integer.h"
#include "kernels/cpu/vector/norm.h"
#include "kernels/cpu/vector/sampling.h"

namespace reprofarm::simd {

template <typename V>
constexpr SimdKernels KernelTable(std::string_view name) {
  static_assert(GemmBlock::kMaxRows % V::kTileRows == 0);
  return {.name = name,
          .tile_rows = V::kTileRows,
          .multiply = Multiply<V>,
          .multiply_integers = MultiplyIntegers<V>,
          .round_row = RoundRow<V>,
          .multiply_blocks = MultiplyBlocks<V>,
          .round_block = RoundBlock<V>,
          .prepare_heads = PrepareHeads<V>,
          .attend = Attend<V>,
          .block_attend = BlockAttend<V>,
          .normalize_row = NormalizeRow<V>,
          .apply = Apply<V>,
          .sum_experts = SumExperts<V>,
          .convolve_row = ConvolveRow<V>,
          .apply_delta_rule = ApplyDeltaRule<V>,
          .argmax = Argmax<V>,
          .sample = Sample<V>,
          .log_probability = LogProbability<V>,
          .widen = Widen<V>,
          .generate = Generate<V>,
          .fingerprint = Fingerprint<V>,
          .read_through = ReadAllBytes<V>,
          .repeat_fmas = RepeatFmas<V>};
}

}  // namespace reprofarm::simd
