// `ordered` arithmetic as plain loops over host memory: what every other back end must equal.
// backend.h describes each operation. The caller provides a DefaultFloatEnvironment.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention.h"
#include "kernels/math/generator.h"
#include "kernels/tensor.h"

namespace reprofarm::reference {

// One element of a product, before its bias.
float Dot(std::span<const float> x, std::span<const float> w);
void Gemm(const Product& product);

void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out);
void SwiGlu(const Matrix& gate_up, const Matrix& out);
void Add(const Matrix& addend, const Matrix& sum);
int32_t Argmax(std::span<const float> row);

void Rope(const AttentionInput& input, const Rotation* table);
void StoreKeysAndValues(const AttentionInput& input);
// Writes the `size` outputs of one query head of one row.
void AttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out);

void Gather(const Tensor& table, const int32_t* indices, const Matrix& out);
void RepackRow(const Tensor& from, const Tensor& to, int64_t row);
void GenerateRow(const Generator& generator, const Tensor& out, int64_t row);
uint64_t FingerprintRow(const Tensor& tensor, int64_t row);

}  // namespace reprofarm::reference
