// Launchers of every kernel but the products. device_operations.h describes the operations.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/delta.h"
#include "kernels/experts.h"
#include "kernels/math/generator.h"
#include "kernels/math/sampling.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

// Defined in rows/elementwise.cu.
void Repack(const Tensor& from, const Tensor& to, const Queue& queue);
void Generate(const Generator& generator, const Tensor& out, const Queue& queue);
void Gather(const Tensor& table, const int32_t* indices, const Matrix& out, const Queue& queue);
void Apply(const Matrix& y, const Elementwise& operation, const Queue& queue);

// Defined in rows/norm.cu.
void Normalize(const Matrix& x, const Norm& norm, const Matrix& out, const Queue& queue);

// Defined in attention/heads.cu.
void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, const Queue& queue);

// The first, in attention/prefill.cu, takes any rows. The second, in decode.cu, needs `partials`.
void AttendInTiles(const AttentionInput& input, const Matrix& out, const Queue& queue);
void AttendByBlocks(const AttentionInput& input, const Matrix& out, const Queue& queue);

// Defined in experts/routing.cu.
void Route(const Routing& routing, const Queue& queue);
void SumExperts(const ExpertSum& sum, const Queue& queue);

// Defined in rows/delta.cu.
void Convolve(const Convolution& convolution, const Queue& queue);
void ApplyDeltaRule(const DeltaRule& rule, const Queue& queue);

// Defined in rows/summary.cu. Both accumulate into one value for each row, which must start at 0.
void FingerprintRows(const Tensor& tensor, uint64_t* sums, const Queue& queue);
// The low 32 bits of a row's key are the complement of its Argmax.
void ArgmaxKeys(const Matrix& logits, uint64_t* keys, const Queue& queue);

// Defined in rows/sampling.cu. Both need kSamplingWords zeroed words for each row, and leave row
// i's result in word i: an order key that holds the token, or the bits of a float.
inline constexpr int64_t kSamplingWords = 6;
void SampleKeys(const Matrix& logits, std::span<const Draw> draws, uint64_t* words,
                const Queue& queue);
void LogProbabilityBits(const Matrix& logits, std::span<const int32_t> tokens, uint64_t* words,
                        const Queue& queue);

// Defined in runtime/ceilings.cu.
void ReadAllBytes(const void* memory, int64_t bytes, int multiprocessors, const Queue& queue);
int64_t RepeatFmas(int multiprocessors, const Queue& queue);

}  // namespace reprofarm::cuda
