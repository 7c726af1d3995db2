// The operations that every back end implements. Each gives the same bits for the same operands on
// every back end, as docs/numerics.md defines them. All are pure virtual, so a back end that lacks
// one does not compile.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/attention.h"
#include "kernels/delta.h"
#include "kernels/experts.h"
#include "kernels/math/generator.h"
#include "kernels/math/sampling.h"
#include "kernels/operands.h"

namespace reprofarm {

// What Argmax and Sample give for a row that holds an infinity or a NaN.
inline constexpr int32_t kNonFiniteRow = -1;

class DeviceOperations {
 public:
  virtual ~DeviceOperations() = default;

  // The layout in which Gemm, or IntegerGemm for kFixed16, expects weights with K columns.
  virtual Layout WeightLayout(DType dtype, int64_t k) const = 0;
  // Copies between tensors of one shape, whatever their layouts. `to` has the type of `from`, or
  // one that Tensor::LoadAs can give.
  virtual void Repack(const Tensor& from, const Tensor& to) = 0;
  virtual void Generate(const Generator& generator, const Tensor& out) = 0;

  // The `ordered` product. Any of M, N and K may be zero.
  virtual void Gemm(const Product& product) = 0;

  // The next three make up the `integer` product. K is at most kMaxIntegerDepth, and any of M, N
  // and K may be zero. RoundWeights fills `to`, a zeroed kFixed16 tensor of the shape of `from`.
  virtual void RoundWeights(const Tensor& from, const Tensor& to) = 0;
  virtual int64_t IntegerScratchBytes(int64_t m, int64_t k) const = 0;
  virtual void IntegerGemm(const Product& product, void* scratch) = 0;

  // The next four make up the `block` product. Any of M, N and K may be zero. RoundBlockWeights
  // fills `to`, a zeroed scaled tensor of the BlockWeightShape of `from`.
  virtual Tensor BlockWeightShape(int64_t n, int64_t k) const = 0;
  virtual void RoundBlockWeights(const Tensor& from, const Tensor& to) = 0;
  virtual int64_t BlockScratchBytes(int64_t m, int64_t k) const = 0;
  virtual void BlockGemm(const Product& product, void* scratch) = 0;

  // The other operations of a decoder. Their operands have at least one row and one column.
  // Row i of `out` becomes row `indices[i]` of `table`, widened. An element of kFixed16 is RoundSum
  // of its integer and its row's exponent.
  virtual void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) = 0;
  virtual void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) = 0;
  // `y` has as many rows as the operation's output, or a single row that is broadcast.
  virtual void Apply(const Matrix& y, const Elementwise& operation) = 0;
  // Takes the query and key heads through `steps` in place, and caches the keys and values.
  // It rounds them if the cache is scaled.
  virtual void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) = 0;
  // Each query attends to the cached positions that it sees. `out` is [rows, queries * size].
  virtual void Attend(const AttentionInput& input, const Matrix& out) = 0;
  // The same in `block` arithmetic, whose cache has this shape.
  virtual KvCache BlockCacheShape(const Heads& heads, int64_t slots) const = 0;
  virtual void BlockAttend(const AttentionInput& input, const Matrix& out) = 0;
  // experts.h and delta.h describe the next four.
  virtual void Route(const Routing& routing) = 0;
  virtual void SumExperts(const ExpertSum& sum) = 0;
  virtual void Convolve(const Convolution& convolution) = 0;
  virtual void ApplyDeltaRule(const DeltaRule& rule) = 0;
  // The lowest index of each row's largest element, or kNonFiniteRow.
  virtual std::vector<int32_t> Argmax(const Matrix& logits) = 0;
  // docs/sampling.md defines the next two, which take at most kMaxSampledTokens columns. Sample
  // gives each row's token under that row's draw, or kNonFiniteRow.
  virtual std::vector<int32_t> Sample(const Matrix& logits, std::span<const Draw> draws) = 0;
  // Row i's log-softmax at the column `tokens[i]`, or a NaN if the row is not finite.
  virtual std::vector<float> LogProbabilities(const Matrix& logits,
                                              std::span<const int32_t> tokens) = 0;

  // The fingerprint of each row's widened elements, whatever the layout.
  virtual std::vector<uint64_t> FingerprintRows(const Tensor& tensor) = 0;
};

}  // namespace reprofarm
