// One device's memory and arithmetic. Every back end gives the same bits for the same operands, as
// docs/numerics.md defines them.
//
// One thread uses a back end at a time. Operations take effect in the order of their calls, but may
// still be running when they return; those that hand back data wait. A failure throws an Error,
// possibly from a later call. After ErrorKind::kDevice the process cannot use the device again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/attention.h"
#include "kernels/math/generator.h"
#include "kernels/tensor.h"

namespace reprofarm {

struct DeviceInfo {
  std::string id;            // A GPU's UUID, or a CPU back end's name such as "cpu:avx2".
  std::string architecture;  // "sm_90", "x86_64-avx2".
  std::string model;         // "NVIDIA H100 80GB HBM3".
  bool is_gpu = false;
  std::map<std::string, std::string> environment;
};

// Device memory, aligned to 256 bytes. It must not outlive its back end.
using Buffer = std::unique_ptr<void, void (*)(void*)>;

// What Argmax gives for a row that holds an infinity or a NaN.
inline constexpr int32_t kNonFiniteRow = -1;

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual const DeviceInfo& info() const = 0;

  // Bounds the threads of a CPU back end; 0, as at first, means every core that it may use.
  virtual void SetThreads(int /*threads*/) {}

  // Memory. The contents of a new buffer are unspecified.
  virtual Buffer Allocate(int64_t bytes) = 0;
  virtual void Fill(void* device, int64_t bytes, uint8_t value) = 0;
  virtual void Upload(std::span<const std::byte> host, void* device) = 0;
  virtual void Download(const void* device, std::span<std::byte> host) = 0;

  // How Gemm wants weights with K columns to lie.
  virtual Layout WeightLayout(DType dtype, int64_t k) const = 0;
  // Copies between tensors of one type and shape, whatever their layouts.
  virtual void Repack(const Tensor& from, const Tensor& to) = 0;
  virtual void Generate(const Generator& generator, const Tensor& out) = 0;

  // The `ordered` product. Any of M, N and K may be zero.
  virtual void Gemm(const Product& product) = 0;

  // The other operations of a decoder. Their operands have at least one row and one column.
  // Row i of `out` becomes row `indices[i]` of `table`, widened.
  virtual void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) = 0;
  virtual void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out) = 0;
  // Rotates the query and key heads in place by `table` [position][head size / 2].
  virtual void Rope(const AttentionInput& input, const Rotation* table) = 0;
  virtual void StoreKeysAndValues(const AttentionInput& input) = 0;
  // Each query attends to the cached positions up to its own. `out` is [rows, queries * size].
  virtual void Attend(const AttentionInput& input, const Matrix& out) = 0;
  // A row of `gate_up` holds the gates, then the values that they scale.
  virtual void SwiGlu(const Matrix& gate_up, const Matrix& out) = 0;
  virtual void Add(const Matrix& addend, const Matrix& sum) = 0;
  // The lowest index of each row's largest element, or kNonFiniteRow.
  virtual std::vector<int32_t> Argmax(const Matrix& logits) = 0;

  // The fingerprint of each row's widened elements, whatever the layout.
  virtual std::vector<uint64_t> FingerprintRows(const Tensor& tensor) = 0;

  // The microseconds that the device takes over the operations that `work` calls.
  virtual double Time(const std::function<void()>& work) = 0;
  // Times `work` `count` times, without the host's launch costs where the device can replay it.
  // `work` must neither allocate nor hand back data.
  virtual std::vector<double> TimeReplays(const std::function<void()>& work, int count) = 0;

  // The cudaStream_t that operations run on, for vendor libraries; null on a CPU.
  virtual void* NativeStream() { return nullptr; }
};

}  // namespace reprofarm
