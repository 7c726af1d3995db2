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
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "kernels/attention.h"
#include "kernels/math/generator.h"
#include "kernels/operands.h"

namespace reprofarm {

struct DeviceInfo {
  std::string id;            // A GPU's UUID, or a CPU back end's name such as "cpu:avx2".
  std::string architecture;  // "sm_90", "x86_64-avx2".
  std::string model;         // "NVIDIA H100 80GB HBM3".
  bool is_gpu = false;
  std::string pci_address;  // Of a GPU: "00000000:3B:00.0". Slices of one card share it.
  std::map<std::string, std::string> environment;
};

// Gives a buffer back, and takes it off its back end's count.
struct BufferRelease {
  void (*free)(void*) = nullptr;
  int64_t* bytes_in_use = nullptr;
  int64_t bytes = 0;

  void operator()(void* memory) const {
    free(memory);
    *bytes_in_use -= bytes;
  }
};

// Device memory, aligned to 256 bytes. It must not outlive its back end.
using Buffer = std::unique_ptr<void, BufferRelease>;

// The ErrorKind::kOutOfMemory of `what`, which needs more bytes than are free.
Error TooLittleMemory(std::string_view what, int64_t needed, int64_t free);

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
  virtual int threads() const { return 1; }

  // Memory. The contents of a new buffer are unspecified. Throws ErrorKind::kOutOfMemory.
  Buffer Allocate(int64_t bytes);
  // Bounds the bytes of all buffers together.
  void LimitMemory(int64_t bytes) { memory_limit_ = bytes; }
  // How much more can be allocated without pressing the rest of the machine.
  int64_t FreeBytes() const;
  // The most that buffers have held together since the last call.
  int64_t TakePeakBytes();

  virtual void Fill(void* device, int64_t bytes, uint8_t value) = 0;
  virtual void Upload(std::span<const std::byte> host, void* device) = 0;
  virtual void Download(const void* device, std::span<std::byte> host) = 0;

  // How Gemm, or for kFixed16 IntegerGemm, wants weights with K columns to lie.
  virtual Layout WeightLayout(DType dtype, int64_t k) const = 0;
  // Copies between tensors of one shape, whatever their layouts. `to` has the type of `from`, or
  // FP32 or BF16.
  virtual void Repack(const Tensor& from, const Tensor& to) = 0;
  virtual void Generate(const Generator& generator, const Tensor& out) = 0;

  // The `ordered` product. Any of M, N and K may be zero.
  virtual void Gemm(const Product& product) = 0;

  // The `integer` product, with K at most kMaxIntegerDepth. Any of M, N and K may be zero.
  // Fills `to`, which is kFixed16 and holds zeros, from weights of its shape.
  virtual void RoundWeights(const Tensor& from, const Tensor& to) = 0;
  virtual int64_t IntegerScratchBytes(int64_t m, int64_t k) const = 0;
  virtual void IntegerGemm(const Product& product, void* scratch) = 0;

  // The other operations of a decoder. Their operands have at least one row and one column.
  // Row i of `out` becomes row `indices[i]` of `table`, widened. An element of kFixed16 is RoundSum
  // of its integer and its row's exponent.
  virtual void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) = 0;
  virtual void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) = 0;
  // `y` has as many rows as the operation's output, or one that serves for all.
  virtual void Apply(const Matrix& y, const Elementwise& operation) = 0;
  // Takes the query and key heads through `steps` in place, and caches the keys and values.
  virtual void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) = 0;
  // Each query attends to the cached positions that it sees. `out` is [rows, queries * size].
  virtual void Attend(const AttentionInput& input, const Matrix& out) = 0;
  // The lowest index of each row's largest element, or kNonFiniteRow.
  virtual std::vector<int32_t> Argmax(const Matrix& logits) = 0;

  // The fingerprint of each row's widened elements, whatever the layout.
  virtual std::vector<uint64_t> FingerprintRows(const Tensor& tensor) = 0;

  // Returns a function that does what `work` would, with less cost to the host where the device can
  // replay it. `work` must make the same calls each time, none of which allocates, uploads, changes
  // weights or hands back data. What it refers to must outlive the result.
  virtual std::function<void()> Record(std::function<void()> work) { return work; }

  // The microseconds that the device takes over the operations that `work` calls.
  virtual double Time(const std::function<void()>& work) = 0;
  // Times `work` `count` times, without the host's launch costs where the device can replay it.
  // `work` must neither allocate nor hand back data.
  virtual std::vector<double> TimeReplays(const std::function<void()>& work, int count) = 0;

  // The ceilings that benchmarks measure. The first reads some mebibytes once, and the second does
  // nothing but FMAs for some milliseconds, and returns how many.
  virtual void ReadThrough(const void* device, int64_t bytes) = 0;
  virtual int64_t RepeatFmas() = 0;

  // The cudaStream_t that operations run on, for vendor libraries; null on a CPU.
  virtual void* NativeStream() { return nullptr; }

 protected:
  struct RawMemory {
    void* data = nullptr;  // Null if there is not enough.
    void (*free)(void*) = nullptr;
  };

  virtual RawMemory AllocateRaw(int64_t bytes) = 0;
  // What the device has free, less a reserve for its other needs.
  virtual int64_t SpareBytes() const = 0;

 private:
  int64_t memory_limit_ = std::numeric_limits<int64_t>::max();
  int64_t bytes_in_use_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace reprofarm
