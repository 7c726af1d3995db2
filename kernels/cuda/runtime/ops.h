// Launchers of every kernel but the products. device_operations.h describes the operations.
#pragma once

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/math/generator.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

// elementwise.cu
void Repack(const Tensor& from, const Tensor& to, const Queue& queue);
void Generate(const Generator& generator, const Tensor& out, const Queue& queue);
void Gather(const Tensor& table, const int32_t* indices, const Matrix& out, const Queue& queue);
void Apply(const Matrix& y, const Elementwise& operation, const Queue& queue);

// norm.cu
void Normalize(const Matrix& x, const Norm& norm, const Matrix& out, const Queue& queue);

// heads.cu
void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, const Queue& queue);

// attention_prefill.cu, for any rows, and attention_decode.cu, which needs `partials`.
void AttendInTiles(const AttentionInput& input, const Matrix& out, const Queue& queue);
void AttendByBlocks(const AttentionInput& input, const Matrix& out, const Queue& queue);

// row_summary.cu. Each combines into one value a row, which must start at zero.
void FingerprintRows(const Tensor& tensor, uint64_t* sums, const Queue& queue);
// The low 32 bits of a row's key are the complement of its Argmax.
void ArgmaxKeys(const Matrix& logits, uint64_t* keys, const Queue& queue);

// ceilings.cu
void ReadThrough(const void* memory, int64_t bytes, int multiprocessors, const Queue& queue);
int64_t RepeatFmas(int multiprocessors, const Queue& queue);

}  // namespace reprofarm::cuda
