#include "kernels/cuda/runtime/cuda_backend.h"

#include <algorithm>
#include <exception>

#include "kernels/cuda/block/attention.h"
#include "kernels/cuda/block/gemm.h"
#include "kernels/cuda/experts/grouped.h"
#include "kernels/cuda/integer/gemm.h"
#include "kernels/cuda/ordered/gemm.h"
#include "kernels/cuda/runtime/discovery.h"
#include "kernels/cuda/runtime/ops.h"
#include "kernels/cuda/runtime/runtime.h"
#include "kernels/cuda/screens/screens.h"
#include "kernels/cuda/tensor/tensor_cores.h"

namespace reprofarm {
namespace cuda {
namespace {

Stream MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreate(&stream), "create a stream");
  return Stream(stream);
}

Event RecordEvent(cudaStream_t stream) {
  cudaEvent_t raw = nullptr;
  Check(cudaEventCreate(&raw), "create an event");
  Event event(raw);
  Check(cudaEventRecord(raw, stream), "record an event");
  return event;
}

double MicrosecondsBetween(const Event& start, const Event& stop) {
  Check(cudaEventSynchronize(stop.get()), "finish timed work");
  float milliseconds = 0;
  Check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "read a timer");
  return static_cast<double>(milliseconds) * 1000;
}

GraphExec Capture(const std::function<void()>& work, cudaStream_t stream) {
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a graph");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();  // The stream must leave capture before the rethrow.
  }
  cudaGraph_t raw = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &raw);
  const Graph graph(raw);
  if (failure) std::rethrow_exception(failure);
  Check(status, "end a graph");
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, raw), "instantiate a graph");
  return GraphExec(executable);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const cudaDeviceProp& properties, const CudaOptions& options)
      : info_(DescribeGpu(properties)),
        multiprocessors_(properties.multiProcessorCount),
        stream_(options.stream != nullptr ? Stream(static_cast<cudaStream_t>(options.stream))
                                          : MakeStream()),
        gemm_(properties, options),
        integer_(properties, options),
        block_(properties, options),
        attends_with_wgmma_(RunsWgmma() && !options.block_kernel.starts_with("mma")),
        tensor_cores_(info_.architecture, RunsWgmma() && !options.avoids_wgmma, queue_),
        screens_(properties, tensor_cores_, queue_) {}

  const DeviceInfo& info() const override { return info_; }
  void* NativeStream() override { return stream(); }

  TensorCores* tensor_cores() override { return &tensor_cores_; }
  void Emulate(std::string_view /*architecture*/) override {
    throw BadInput("only a CPU can emulate tensor cores; use --device cpu");
  }
  Screens& screens() override { return screens_; }

  // The reserve is for kernels' code, graphs, and the rounding up of allocations.
  int64_t SpareBytes() const override {
    constexpr int64_t kReserve = int64_t{256} << 20;
    return cuda::FreeBytes() - kReserve;
  }

  void Fill(void* device, int64_t bytes, uint8_t value) override {
    Check(cudaMemsetAsync(device, value, bytes, stream()), "fill memory");
  }

  // The copy is from pageable memory, so CUDA has finished reading `host` when it returns.
  void Upload(std::span<const std::byte> host, void* device) override {
    Check(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice, stream()),
          "copy to the GPU");
  }

  void Download(const void* device, std::span<std::byte> host) override {
    Check(cudaMemcpyAsync(host.data(), device, host.size(), cudaMemcpyDeviceToHost, stream()),
          "copy from the GPU");
    Check(cudaStreamSynchronize(stream()), "finish its work");
  }

  Layout WeightLayout(DType dtype, int64_t k) const override {
    return dtype == DType::kFixed16 ? IntegerLayout(k) : PackedLayout(dtype, k);
  }
  void Repack(const Tensor& from, const Tensor& to) override { cuda::Repack(from, to, queue_); }
  void Generate(const Generator& generator, const Tensor& out) override {
    cuda::Generate(generator, out, queue_);
  }

  void Gemm(const Product& product) override { gemm_.Launch(product, queue_); }

  void RoundWeights(const Tensor& from, const Tensor& to) override {
    cuda::RoundWeights(from, to, queue_);
  }
  int64_t IntegerScratchBytes(int64_t m, int64_t k) const override {
    return integer_.ScratchBytes(m, k);
  }
  void IntegerGemm(const Product& product, void* scratch) override {
    integer_.Launch(product, scratch, queue_);
  }

  Tensor BlockWeightShape(int64_t n, int64_t k) const override {
    return cuda::BlockWeightShape(n, k);
  }
  void RoundBlockWeights(const Tensor& from, const Tensor& to) override {
    cuda::RoundBlockWeights(from, to, queue_);
  }
  int64_t BlockScratchBytes(int64_t m, int64_t k) const override { return RoundedX::Bytes(m, k); }
  void BlockGemm(const Product& product, void* scratch) override {
    block_.Launch(product, scratch, queue_);
  }

  void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) override {
    cuda::Gather(table, indices, out, queue_);
  }
  void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) override {
    cuda::Normalize(x, norm, out, queue_);
  }
  void Apply(const Matrix& y, const Elementwise& operation) override {
    cuda::Apply(y, operation, queue_);
  }
  void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) override {
    cuda::PrepareHeads(input, steps, queue_);
  }
  void Attend(const AttentionInput& input, const Matrix& out) override {
    (input.partials != nullptr ? AttendByBlocks : AttendInTiles)(input, out, queue_);
  }

  KvCache BlockCacheShape(const Heads& heads, int64_t slots) const override {
    return cuda::BlockCacheShape(heads, slots);
  }
  // A block of the output spans several heads, so after a prefill a kernel of its own rounds it.
  void BlockAttend(const AttentionInput& input, const Matrix& out) override {
    if (input.partials != nullptr) return BlockDecode(input, out, queue_);
    const bool uses_wgmma = attends_with_wgmma_ && HeadStrips(input.heads.size) <= 2;
    (uses_wgmma ? BlockPrefillWithWgmma : BlockPrefillWithMma)(input, out, queue_);
    if (input.rounded != nullptr) RoundBlocks(out, {}, input.rounded, queue_);
  }

  GroupedProducts* grouped_products() override { return &grouped_; }
  void Route(const Routing& routing) override { cuda::Route(routing, queue_); }
  void SumExperts(const ExpertSum& sum) override { cuda::SumExperts(sum, queue_); }
  void Convolve(const Convolution& convolution) override { cuda::Convolve(convolution, queue_); }
  void ApplyDeltaRule(const DeltaRule& rule) override { cuda::ApplyDeltaRule(rule, queue_); }

  std::vector<int32_t> Argmax(const Matrix& logits) override {
    ArgmaxKeys(logits, ZeroedSummaries(logits.rows), queue_);
    return DownloadTokens(logits.rows);
  }

  std::vector<int32_t> Sample(const Matrix& logits, std::span<const Draw> draws) override {
    SampleKeys(logits, draws, ZeroedSummaries(kSamplingWords * logits.rows), queue_);
    return DownloadTokens(logits.rows);
  }

  std::vector<float> LogProbabilities(const Matrix& logits,
                                      std::span<const int32_t> tokens) override {
    LogProbabilityBits(logits, tokens, ZeroedSummaries(kSamplingWords * logits.rows), queue_);
    std::vector<float> values;
    for (const uint64_t bits : DownloadSummaries(logits.rows)) {
      values.push_back(FloatFromBits(static_cast<uint32_t>(bits)));
    }
    return values;
  }

  std::vector<uint64_t> FingerprintRows(const Tensor& tensor) override {
    cuda::FingerprintRows(tensor, ZeroedSummaries(tensor.rows), queue_);
    return DownloadSummaries(tensor.rows);
  }

  // Only recorded kernels overlap, since only recorded work is certain not to write weights.
  std::function<void()> Record(std::function<void()> work) override {
    std::shared_ptr<GraphExec::element_type> graph;
    try {
      queue_.overlaps = GraphsMayOverlapKernels();
      graph = Capture(work, stream());
      queue_.overlaps = false;
    } catch (...) {
      queue_.overlaps = false;
      throw;
    }
    return [this, graph] { Check(cudaGraphLaunch(graph.get(), stream()), "launch a graph"); };
  }

  void ReadAllBytes(const void* device, int64_t bytes) override {
    cuda::ReadAllBytes(device, bytes, multiprocessors_, queue_);
  }
  int64_t RepeatFmas() override { return cuda::RepeatFmas(multiprocessors_, queue_); }

  double Time(const std::function<void()>& work) override {
    const Event start = RecordEvent(stream());
    work();
    return MicrosecondsBetween(start, RecordEvent(stream()));
  }

  // An untimed replay goes first, so that the timed ones are queued before the GPU reaches them.
  std::vector<double> TimeReplays(const std::function<void()>& work, int count) override {
    const GraphExec graph = Capture(work, stream());
    std::vector<Event> ends;
    for (int i = 0; i <= count; ++i) {
      Check(cudaGraphLaunch(graph.get(), stream()), "launch a graph");
      ends.push_back(RecordEvent(stream()));
    }
    std::vector<double> microseconds(count);
    for (int i = 0; i < count; ++i) microseconds[i] = MicrosecondsBetween(ends[i], ends[i + 1]);
    return microseconds;
  }

 protected:
  // cudaFree waits for the work that may still use the memory.
  RawMemory AllocateRaw(int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return {};
    }
    Check(status, "allocate memory");
    return {.data = memory, .free = [](void* data) { cudaFree(data); }};
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  uint64_t* ZeroedSummaries(int64_t rows) {
    const int64_t bytes = rows * int64_t{sizeof(uint64_t)};
    if (bytes > summary_bytes_) {
      summaries_ = Allocate(bytes);
      summary_bytes_ = bytes;
    }
    Fill(summaries_.get(), bytes, 0);
    return static_cast<uint64_t*>(summaries_.get());
  }

  std::vector<uint64_t> DownloadSummaries(int64_t rows) {
    std::vector<uint64_t> summaries(rows);
    Download(summaries_.get(), std::as_writable_bytes(std::span(summaries)));
    return summaries;
  }

  std::vector<int32_t> DownloadTokens(int64_t rows) {
    std::vector<int32_t> tokens;
    for (const uint64_t key : DownloadSummaries(rows)) tokens.push_back(TokenOfKey(key));
    return tokens;
  }

  DeviceInfo info_;
  int multiprocessors_;
  Stream stream_;
  Queue queue_{.stream = stream()};
  GemmDispatch gemm_;
  IntegerDispatch integer_;
  BlockDispatch block_;
  CudaGroupedProducts grouped_{block_, queue_};
  bool attends_with_wgmma_;
  CudaTensorCores tensor_cores_;
  CudaScreens screens_;
  Buffer summaries_;
  int64_t summary_bytes_ = -1;
};

template <typename Dispatch>
std::vector<std::string> KernelNames(std::string_view device) {
  const Dispatch dispatch(SelectGpu(device), {});
  std::vector<std::string> names;
  for (const auto& kernel : dispatch.kernels()) names.push_back(kernel.name);
  return names;
}

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> OpenCudaBackend(std::string_view device, const CudaOptions& options) {
  return std::make_unique<cuda::CudaBackend>(cuda::SelectGpu(device), options);
}

std::vector<std::string> ListGemmKernels(std::string_view device) {
  return cuda::KernelNames<cuda::GemmDispatch>(device);
}

std::vector<std::string> ListIntegerKernels(std::string_view device) {
  return cuda::KernelNames<cuda::IntegerDispatch>(device);
}

std::vector<std::string> ListBlockKernels(std::string_view device) {
  return cuda::KernelNames<cuda::BlockDispatch>(device);
}

}  // namespace reprofarm
