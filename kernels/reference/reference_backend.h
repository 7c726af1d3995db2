// `cpu:scalar`: the loops of reference.h, on the calling thread.
#pragma once

#include "kernels/cpu/host_backend.h"

namespace reprofarm {

class ReferenceBackend final : public HostBackend {
 public:
  ReferenceBackend() : HostBackend("scalar") {}

  Layout WeightLayout(DType dtype, int64_t k) const override;
  void Repack(const Tensor& from, const Tensor& to) override;
  void Generate(const Generator& generator, const Tensor& out) override;

  void Gemm(const Product& product) override;
  void RoundWeights(const Tensor& from, const Tensor& to) override;
  int64_t IntegerScratchBytes(int64_t /*m*/, int64_t /*k*/) const override { return 0; }
  void IntegerGemm(const Product& product, void* scratch) override;
  Tensor BlockWeightShape(int64_t n, int64_t k) const override;
  void RoundBlockWeights(const Tensor& from, const Tensor& to) override;
  int64_t BlockScratchBytes(int64_t /*m*/, int64_t /*k*/) const override { return 0; }
  void BlockGemm(const Product& product, void* scratch) override;

  void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) override;
  void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) override;
  void Apply(const Matrix& y, const Elementwise& operation) override;
  void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) override;
  void Attend(const AttentionInput& input, const Matrix& out) override;
  KvCache BlockCacheShape(const Heads& heads, int64_t slots) const override;
  void BlockAttend(const AttentionInput& input, const Matrix& out) override;
  void Route(const Routing& routing) override;
  void SumExperts(const ExpertSum& sum) override;
  void Convolve(const Convolution& convolution) override;
  void ApplyDeltaRule(const DeltaRule& rule) override;
  std::vector<int32_t> Argmax(const Matrix& logits) override;
  std::vector<int32_t> Sample(const Matrix& logits, std::span<const Draw> draws) override;
  std::vector<float> LogProbabilities(const Matrix& logits,
                                      std::span<const int32_t> tokens) override;
  std::vector<uint64_t> FingerprintRows(const Tensor& tensor) override;

  void ReadAllBytes(const void* device, int64_t bytes) override;
  int64_t RepeatFmas() override;

 protected:
  void ForEach(int64_t count, const std::function<void(int64_t)>& work) override;
};

}  // namespace reprofarm
