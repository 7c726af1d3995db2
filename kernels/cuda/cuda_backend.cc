#include "kernels/cuda/cuda_backend.h"

#include <algorithm>

#include "kernels/cuda/discovery.h"
#include "kernels/cuda/gemm.h"
#include "kernels/cuda/ops.h"
#include "kernels/cuda/runtime.h"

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
  work();
  cudaGraph_t raw = nullptr;
  Check(cudaStreamEndCapture(stream, &raw), "end a graph");
  const Graph graph(raw);
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, raw), "instantiate a graph");
  return GraphExec(executable);
}

// cudaFree waits for the work that may still use the memory.
void Free(void* memory) { cudaFree(memory); }

class CudaBackend final : public Backend {
 public:
  CudaBackend(const cudaDeviceProp& properties, std::string_view gemm_kernel)
      : info_(DescribeGpu(properties)), stream_(MakeStream()), gemm_(properties, gemm_kernel) {}

  const DeviceInfo& info() const override { return info_; }
  void* NativeStream() override { return stream(); }

  Buffer Allocate(int64_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<int64_t>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      size_t free = 0;
      size_t total = 0;
      Check(cudaMemGetInfo(&free, &total), "count free memory");
      throw Error(ErrorKind::kOutOfMemory, "the GPU is out of memory: ", bytes,
                  " more bytes are needed and ", free, " of ", total, " are free");
    }
    Check(status, "allocate memory");
    return {memory, Free};
  }

  void Fill(void* device, int64_t bytes, uint8_t value) override {
    Check(cudaMemsetAsync(device, value, bytes, stream()), "fill memory");
  }

  // From pageable memory, the call returns once it has no more need of `host`.
  void Upload(std::span<const std::byte> host, void* device) override {
    Check(cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice, stream()),
          "copy to the GPU");
  }

  void Download(const void* device, std::span<std::byte> host) override {
    Check(cudaMemcpyAsync(host.data(), device, host.size(), cudaMemcpyDeviceToHost, stream()),
          "copy from the GPU");
    Check(cudaStreamSynchronize(stream()), "finish its work");
  }

  Layout WeightLayout(DType dtype, int64_t k) const override { return PackedLayout(dtype, k); }
  void Repack(const Tensor& from, const Tensor& to) override { cuda::Repack(from, to, stream()); }
  void Generate(const Generator& generator, const Tensor& out) override {
    cuda::Generate(generator, out, stream());
  }

  void Gemm(const Product& product) override { gemm_.Launch(product, stream()); }
  void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) override {
    cuda::Gather(table, indices, out, stream());
  }
  void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out) override {
    cuda::RmsNorm(x, gain, epsilon, out, stream());
  }
  void Rope(const AttentionInput& input, const Rotation* table) override {
    cuda::Rope(input, table, stream());
  }
  void StoreKeysAndValues(const AttentionInput& input) override {
    cuda::StoreKeysAndValues(input, stream());
  }
  void Attend(const AttentionInput& input, const Matrix& out) override {
    cuda::Attend(input, out, stream());
  }
  void SwiGlu(const Matrix& gate_up, const Matrix& out) override {
    cuda::SwiGlu(gate_up, out, stream());
  }
  void Add(const Matrix& addend, const Matrix& sum) override { cuda::Add(addend, sum, stream()); }

  std::vector<int32_t> Argmax(const Matrix& logits) override {
    ArgmaxKeys(logits, ZeroedSummaries(logits.rows), stream());
    std::vector<int32_t> indices;
    for (const uint64_t key : DownloadSummaries(logits.rows)) {
      indices.push_back(static_cast<int32_t>(~key));
    }
    return indices;
  }

  std::vector<uint64_t> FingerprintRows(const Tensor& tensor) override {
    cuda::FingerprintRows(tensor, ZeroedSummaries(tensor.rows), stream());
    return DownloadSummaries(tensor.rows);
  }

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

  DeviceInfo info_;
  Stream stream_;
  GemmDispatch gemm_;
  Buffer summaries_{nullptr, Free};
  int64_t summary_bytes_ = -1;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> OpenCudaBackend(std::string_view device, std::string_view gemm_kernel) {
  return std::make_unique<cuda::CudaBackend>(cuda::SelectGpu(device), gemm_kernel);
}

std::vector<std::string> ListGemmKernels(std::string_view device) {
  const cuda::GemmDispatch dispatch(cuda::SelectGpu(device), {});
  std::vector<std::string> names;
  for (const cuda::GemmKernel& kernel : dispatch.kernels()) names.push_back(kernel.name);
  return names;
}

}  // namespace reprofarm
