// The kernels of `block` attention. All give the same bits.
#pragma once

#include "kernels/cuda/block/layout.h"
#include "kernels/cuda/runtime/launch.h"

namespace reprofarm::cuda {

// These take any rows, and leave `rounded` to the caller. The second needs a GPU that RunsWgmma,
// and heads of at most two strips.
void BlockPrefillWithMma(const AttentionInput& input, const Matrix& out, const Queue& queue);
void BlockPrefillWithWgmma(const AttentionInput& input, const Matrix& out, const Queue& queue);
// This needs `partials`.
void BlockDecode(const AttentionInput& input, const Matrix& out, const Queue& queue);

}  // namespace reprofarm::cuda
