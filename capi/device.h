// What the operations of the C interface need from a device. Unlike a Backend, it owns no stream
// and allocates nothing. Its methods may be called only under a DeviceTurn.
#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "capi/math/elements.h"
#include "capi/reprofarm.h"
#include "kernels/experts.h"

// The C interface names this type, so it is in no namespace.
struct ReprofarmDevice {
  virtual ~ReprofarmDevice() = default;

  std::mutex mutex;
};

namespace reprofarm::capi {

// In every method, a scaled tensor or cache selects `block`, and any other `ordered`.
class Device : public ReprofarmDevice {
 public:
  // These two bracket each call. Leave undoes what Enter did to the calling thread.
  virtual void Enter(void* /*stream*/) {}
  virtual void Leave() noexcept {}

  virtual void Zero(void* memory, int64_t bytes) = 0;
  virtual void ForEachElement(int64_t count, const ElementWork& work) = 0;
  virtual void ApplyRows(const ReprofarmRows& job) = 0;
  virtual void Multiply(const ReprofarmMatmul& job) = 0;

  virtual Tensor PackedShape(ReprofarmArithmetic arithmetic, DType dtype, int64_t n,
                             int64_t k) const = 0;
  // `from` has the shape of `to`, which is zeroed.
  virtual void Pack(Input from, const Tensor& to) = 0;

  // `widened` has the shape of x, and is memory in which a device may keep x as FP32. It has no
  // data unless NeedsWidenedX.
  virtual bool NeedsWidenedX(const Tensor& w) const = 0;
  virtual int64_t ProductScratchBytes(const Tensor& w, int64_t rows) const = 0;
  virtual void MultiplyPacked(Input x, const Matrix& widened, const Tensor& w, const Matrix& y,
                              void* scratch) = 0;
  // The product's own x is that memory here.
  virtual int64_t ExpertScratchBytes(const ExpertStack& w, int64_t choices) const = 0;
  virtual void MultiplyExperts(Input x, const ExpertProduct& product, void* scratch) = 0;

  virtual KvCache CacheShape(ReprofarmArithmetic arithmetic, const Heads& heads,
                             int64_t slots) const = 0;
  // Whether CacheKeys can fill this cache. Otherwise the keys go through PrepareHeads as FP32.
  virtual bool CachesKeysDirectly(const KvCache& /*cache*/) const { return false; }
  virtual void CacheKeys(const ReprofarmAttention& /*job*/, const KvCache& /*cache*/) {}
  virtual void PrepareHeads(const AttentionInput& input) = 0;
  virtual bool UsesPartials() const { return false; }
  virtual void Attend(const AttentionInput& input, const Matrix& out) = 0;
};

// Gives the calling thread the device, and the device its stream, for as long as it lives.
class DeviceTurn {
 public:
  DeviceTurn(ReprofarmDevice* device, void* stream)
      : device_(*static_cast<Device*>(device)), lock_(device_.mutex) {
    device_.Enter(stream);
  }
  DeviceTurn(const DeviceTurn&) = delete;
  DeviceTurn& operator=(const DeviceTurn&) = delete;
  ~DeviceTurn() { device_.Leave(); }

  Device& operator*() const { return device_; }
  Device* operator->() const { return &device_; }

 private:
  Device& device_;
  std::scoped_lock<std::mutex> lock_;
};

std::unique_ptr<Device> OpenCpuDevice(std::string_view name, int threads);
std::unique_ptr<Device> OpenCudaDevice(std::string_view name);

inline void CheckType(ReprofarmType type) {
  if (type < kReprofarmF32 || type > kReprofarmF16)
    throw BadInput("there is no element type ", static_cast<int>(type));
}

inline DType DTypeOf(ReprofarmType type) {
  CheckType(type);
  if (type == kReprofarmF32) return DType::kF32;
  return type == kReprofarmBf16 ? DType::kBf16 : DType::kF16;
}

// Views an array as a row-major tensor with the shape of another.
inline Tensor RowsOf(Input array, const Tensor& shape) {
  return Tensor::RowMajor(const_cast<void*>(array.data), DTypeOf(array.type), shape.rows,
                          shape.columns);
}

inline void CheckArithmetic(ReprofarmArithmetic arithmetic) {
  if (arithmetic != kReprofarmOrdered && arithmetic != kReprofarmBlock)
    throw BadInput("there is no arithmetic ", static_cast<int>(arithmetic));
}

inline void CheckSize(std::string_view name, int64_t size, int64_t least,
                      int64_t most = INT32_MAX) {
  if (size < least || size > most)
    throw BadInput(name, " is ", size, ", and must be from ", least, " to ", most);
}

}  // namespace reprofarm::capi
