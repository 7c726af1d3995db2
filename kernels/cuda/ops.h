// Launchers of every kernel but the products. backend.h describes the operations.
#pragma once

#include <cstdint>

#include "kernels/attention.h"
#include "kernels/cuda/runtime.h"
#include "kernels/math/generator.h"
#include "kernels/tensor.h"

namespace reprofarm::cuda {

// elementwise.cu
void Repack(const Tensor& from, const Tensor& to, cudaStream_t stream);
void Generate(const Generator& generator, const Tensor& out, cudaStream_t stream);
void Gather(const Tensor& table, const int32_t* indices, const Matrix& out, cudaStream_t stream);
void Rope(const AttentionInput& input, const Rotation* table, cudaStream_t stream);
void StoreKeysAndValues(const AttentionInput& input, cudaStream_t stream);
void SwiGlu(const Matrix& gate_up, const Matrix& out, cudaStream_t stream);
void Add(const Matrix& addend, const Matrix& sum, cudaStream_t stream);

// rms_norm.cu
void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out,
             cudaStream_t stream);

// attention.cu
void Attend(const AttentionInput& input, const Matrix& out, cudaStream_t stream);

// row_summary.cu. Each combines into one value a row, which must start at zero.
void FingerprintRows(const Tensor& tensor, uint64_t* sums, cudaStream_t stream);
// The low 32 bits of a row's key are the complement of its Argmax.
void ArgmaxKeys(const Matrix& logits, uint64_t* keys, cudaStream_t stream);

}  // namespace reprofarm::cuda
