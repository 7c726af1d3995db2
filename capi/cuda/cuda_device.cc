// A GPU. It launches the decoder's kernels on the caller's stream.

#include "capi/cuda/launchers.h"
#include "capi/device.h"
#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/experts/grouped.h"
#include "kernels/cuda/ordered/gemm.h"
#include "kernels/cuda/runtime/discovery.h"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::capi {
namespace {

int CurrentGpu() {
  int index = 0;
  cuda::Check(cudaGetDevice(&index), "find the current GPU");
  return index;
}

class CudaDevice final : public Device {
 public:
  // A relay has flags that outlive a launch, which two streams would share, so there are none.
  explicit CudaDevice(const cudaDeviceProp& properties)
      : ordered_(properties, {.relays = false}), block_(properties, {}) {}

  // The caller's own CUDA runtime shares the thread's current GPU with ours.
  void Enter(void* stream) override {
    queue_.stream = static_cast<cudaStream_t>(stream);
    callers_gpu_ = CurrentGpu();
    if (callers_gpu_ != index_) cuda::Check(cudaSetDevice(index_), "select a GPU");
  }
  void Leave() noexcept override {
    if (callers_gpu_ != index_) cudaSetDevice(callers_gpu_);
  }

  void Zero(void* memory, int64_t bytes) override {
    cuda::Check(cudaMemsetAsync(memory, 0, bytes, queue_.stream), "fill memory");
  }
  void ForEachElement(int64_t count, const ElementWork& work) override {
    LaunchElements(count, work, queue_);
  }
  void ApplyRows(const ReprofarmRows& job) override { LaunchRows(job, queue_); }
  void Multiply(const ReprofarmMatmul& job) override { LaunchMatmul(job, queue_); }

  Tensor PackedShape(ReprofarmArithmetic arithmetic, DType dtype, int64_t n,
                     int64_t k) const override {
    if (arithmetic == kReprofarmBlock) return cuda::BlockWeightShape(n, k);
    return {.dtype = dtype, .rows = n, .columns = k, .layout = cuda::PackedLayout(dtype, k)};
  }
  void Pack(Input from, const Tensor& to) override {
    (to.is_scaled ? cuda::RoundBlockWeights : cuda::Repack)(RowsOf(from, to), to, queue_);
  }

  bool NeedsWidenedX(const Tensor& w) const override { return !w.is_scaled; }
  int64_t ProductScratchBytes(const Tensor& w, int64_t rows) const override {
    return w.is_scaled ? cuda::RoundedX::Bytes(rows, w.columns) : 0;
  }
  void MultiplyPacked(Input x, const Matrix& widened, const Tensor& w, const Matrix& y,
                      void* scratch) override {
    PrepareX(x, widened, w, scratch);
    const Product product{.x = widened, .w = w, .y = y, .x_is_rounded = w.is_scaled};
    if (!w.is_scaled) return ordered_.Launch(product, queue_);
    // The product may read its weights while x is being rounded. Whatever wrote them has finished,
    // since the rounding overlaps nothing before it.
    block_.Launch(product, scratch, {.stream = queue_.stream, .overlaps = can_overlap_});
  }

  int64_t ExpertScratchBytes(const ExpertStack& w, int64_t choices) const override {
    return grouped_.ScratchBytes(w, choices);
  }
  void MultiplyExperts(Input x, const ExpertProduct& product, void* scratch) override {
    PrepareX(x, product.x, product.w.first, scratch);
    ExpertProduct own = product;
    own.x_is_rounded = product.w.first.is_scaled;
    grouped_.Multiply(own, scratch);
  }

  // AttentionInput::CachedKey and CachedValue give the order of an FP32 cache.
  KvCache CacheShape(ReprofarmArithmetic arithmetic, const Heads& heads,
                     int64_t slots) const override {
    if (arithmetic == kReprofarmBlock) return cuda::BlockCacheShape(heads, slots);
    const Tensor shape =
        Tensor::RowMajor(nullptr, DType::kF32, heads.keys * slots, heads.PaddedSize());
    return {shape, shape, slots};
  }
  bool CachesKeysDirectly(const KvCache& cache) const override { return cache.keys.is_scaled; }
  void CacheKeys(const ReprofarmAttention& job, const KvCache& cache) override {
    LaunchRoundKeys(job, cache, queue_);
  }
  void PrepareHeads(const AttentionInput& input) override { cuda::PrepareHeads(input, {}, queue_); }
  bool UsesPartials() const override { return true; }
  void Attend(const AttentionInput& input, const Matrix& out) override {
    const bool decodes = input.partials != nullptr;
    if (!input.cache.keys.is_scaled)
      return (decodes ? cuda::AttendByBlocks : cuda::AttendInTiles)(input, out, queue_);
    if (decodes) return cuda::BlockDecode(input, out, queue_);
    const bool uses_wgmma = has_wgmma_ && cuda::HeadStrips(input.heads.size) <= 2;
    (uses_wgmma ? cuda::BlockPrefillWithWgmma : cuda::BlockPrefillWithMma)(input, out, queue_);
  }

 private:
  // Puts x where the kernels of the weights' arithmetic read it.
  void PrepareX(Input x, const Matrix& widened, const Tensor& w, void* scratch) {
    if (w.is_scaled) return LaunchRoundX(x, widened, scratch, queue_);
    ForEachElement(widened.Elements(), Convert{x, {widened.data}});
  }

  int index_ = CurrentGpu();
  int callers_gpu_ = 0;
  bool can_overlap_ = cuda::GraphsMayOverlapKernels();
  bool has_wgmma_ = cuda::RunsWgmma();
  cuda::Queue queue_;
  cuda::GemmDispatch ordered_;
  cuda::BlockDispatch block_;
  cuda::CudaGroupedProducts grouped_{block_, queue_};
};

// Selects the thread's present GPU again when it goes.
class GpuRestorer {
 public:
  GpuRestorer() { cudaGetDevice(&index_); }
  GpuRestorer(const GpuRestorer&) = delete;
  GpuRestorer& operator=(const GpuRestorer&) = delete;
  ~GpuRestorer() { cudaSetDevice(index_); }

 private:
  int index_ = 0;
};

}  // namespace

std::unique_ptr<Device> OpenCudaDevice(std::string_view name) {
  const GpuRestorer restorer;
  return std::make_unique<CudaDevice>(cuda::SelectGpu(name));
}

}  // namespace reprofarm::capi
