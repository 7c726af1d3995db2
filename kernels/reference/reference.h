// `ordered` arithmetic as plain loops over host memory: what every other back end must equal.
// device_operations.h describes each operation. The caller provides a DefaultFloatEnvironment.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention.h"
#include "kernels/delta.h"
#include "kernels/experts.h"
#include "kernels/math/generator.h"
#include "kernels/operands.h"

namespace reprofarm::reference {

// One element of a product, before its bias.
float Dot(std::span<const float> x, std::span<const float> w);
// Writes y, and leaves `then` to the caller.
void Gemm(const Product& product);

// `out` may be `x`.
void NormalizeRow(std::span<const float> x, const Norm& norm, float* out);
// Makes `count` elements of the operation's output from those of `y`.
void Apply(const Elementwise& operation, const float* y, int64_t count, float* out);
int32_t Argmax(std::span<const float> row);

void PrepareHeads(const AttentionInput& input, const HeadSteps& steps, int64_t row);
// Writes the `size` outputs of one query head of one row.
void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out);

void Route(const Routing& routing, int64_t token);
void SumExperts(const ExpertSum& job, int64_t token);
// Updates the history, once all outputs are computed.
void Remember(const Convolution& convolution);
// Takes one value head through the rows of one of the pass's sequences.
void ApplyDeltaRule(const DeltaRule& rule, int64_t sequence, int64_t head);

void Gather(const Tensor& table, const int32_t* indices, const Matrix& out);
void RepackRow(const Tensor& from, const Tensor& to, int64_t row);
void GenerateRow(const Generator& generator, const Tensor& out, int64_t row);
uint64_t FingerprintRow(const Tensor& tensor, int64_t row);

}  // namespace reprofarm::reference
