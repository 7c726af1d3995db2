#pragma once

#include <string_view>

#include "kernels/backend.h"

namespace reprofarm {

// `cpu:scalar`: the loops of reference.h on the calling thread. The SIMD back ends derive from it,
// spread its rows over threads, and replace the operations that matter for speed.
class ReferenceBackend : public Backend {
 public:
  explicit ReferenceBackend(std::string_view name = "scalar");

  const DeviceInfo& info() const override { return info_; }

  void Fill(void* device, int64_t bytes, uint8_t value) override;
  void Upload(std::span<const std::byte> host, void* device) override;
  void Download(const void* device, std::span<std::byte> host) override;

  Layout WeightLayout(DType dtype, int64_t k) const override;
  void Repack(const Tensor& from, const Tensor& to) override;
  void Generate(const Generator& generator, const Tensor& out) override;

  void Gemm(const Product& product) override;
  void RoundWeights(const Tensor& from, const Tensor& to) override;
  int64_t IntegerScratchBytes(int64_t /*m*/, int64_t /*k*/) const override { return 0; }
  void IntegerGemm(const Product& product, void* scratch) override;

  void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) override;
  void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) override;
  void Apply(const Matrix& y, const Elementwise& operation) override;
  void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) override;
  void Attend(const AttentionInput& input, const Matrix& out) override;
  std::vector<int32_t> Argmax(const Matrix& logits) override;
  std::vector<uint64_t> FingerprintRows(const Tensor& tensor) override;

  void ReadThrough(const void* device, int64_t bytes) override;
  int64_t RepeatFmas() override;

  double Time(const std::function<void()>& work) override;
  std::vector<double> TimeReplays(const std::function<void()>& work, int count) override;

 protected:
  RawMemory AllocateRaw(int64_t bytes) override;
  int64_t SpareBytes() const override;

  // Calls `work` for each index below `count`, in any order, under a DefaultFloatEnvironment.
  virtual void ForEach(int64_t count, const std::function<void(int64_t)>& work);

 private:
  void ForEachRow(const Tensor& tensor, const std::function<void(int64_t)>& work);

  DeviceInfo info_;
};

}  // namespace reprofarm
