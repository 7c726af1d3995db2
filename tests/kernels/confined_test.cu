// A model's kernels on a few of the GPU's multiprocessors, as in a MIG slice or a smaller card.
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"
#include "kernels/memory.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

constexpr unsigned kFewMultiprocessors = 16;

// Finds the driver's function at run time, so that the tests start without a driver.
#define CALL_DRIVER(name, ...) CallDriver<decltype(name)>(#name, __VA_ARGS__)

template <typename Function, typename... Arguments>
void CallDriver(const char* name, Arguments... arguments) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault);
  if (function == nullptr || reinterpret_cast<Function*>(function)(arguments...) != CUDA_SUCCESS) {
    throw Error(ErrorKind::kDevice, name, " failed");
  }
}

// A stream of a green context, which lasts as long as the process.
cudaStream_t MakeConfinedStream() {
  CUdevResource all{};
  CUdevResource few{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  CUstream stream = nullptr;
  unsigned groups = 1;
  CALL_DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  CALL_DRIVER(cuDevSmResourceSplitByCount, &few, &groups, &all, nullptr, 0, kFewMultiprocessors);
  CALL_DRIVER(cuDevResourceGenerateDesc, &description, &few, 1);
  CALL_DRIVER(cuGreenCtxCreate, &context, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  CALL_DRIVER(cuGreenCtxStreamCreate, &stream, context, CU_STREAM_NON_BLOCKING, 0);
  return stream;
}

__global__ void MarkMultiprocessor(int* marks) {
  unsigned id = 0;
  asm("mov.u32 %0, %%smid;" : "=r"(id));
  marks[id] = 1;
}

int64_t CountMultiprocessors(Backend& backend) {
  const DeviceArray<int> marks(backend, 1024);
  MarkMultiprocessor<<<4096, 1024, 0, static_cast<cudaStream_t>(backend.NativeStream())>>>(
      marks.data());
  return std::ranges::count(marks.Download(), 1);
}

// Of a norm, a product and attention over its rows.
std::vector<uint64_t> Fingerprints(Backend& backend, int32_t rows) {
  constexpr Heads kHeads = {.queries = 32, .keys = 4, .size = 128};
  constexpr int64_t kHidden = 2200;
  const int64_t slots = RoundUp(rows, kKeyBlock);
  const DeviceMatrix x(backend, rows + 1, kHidden);
  const DeviceMatrix normalized(backend, rows, kHidden);
  const DeviceWeights w(backend, DType::kBf16, kHeads.QkvColumns(), kHidden);
  const DeviceMatrix qkv(backend, rows, kHeads.QkvColumns());
  const DeviceMatrix cache(backend, 2, slots * kHeads.keys * kHeads.size);
  const DeviceMatrix out(backend, rows, kHeads.queries * kHeads.size);
  std::vector<TokenPlace> places;
  for (int32_t position = 0; position < rows; ++position)
    places.push_back({.position = position, .first_slot = 0});
  const DeviceArray<TokenPlace> device_places(backend, places);
  const AttentionInput input{
      .heads = kHeads,
      .qkv = qkv.view(),
      .places = device_places.data(),
      .cache = {.keys = cache.view().Row(0), .values = cache.view().Row(1), .slots = slots},
      .positions = rows};
  backend.Generate(Generator::For(1, 0, 0), x.view().AsTensor());
  backend.Generate(Generator::For(1, 1, -5), w.view());
  backend.Normalize(x.view().Rows(0, rows), {.gain = x.view().Row(rows)}, normalized.view());
  backend.Gemm({.x = normalized.view(), .w = w.view(), .y = qkv.view()});
  backend.PrepareHeads(input, {});
  backend.Attend(input, out.view());
  return backend.FingerprintRows(out.view().AsTensor());
}

class ConfinedTest : public BackendTest {};

// The back end still plans for the whole GPU, so most runners of a relay wait for a place.
TEST_P(ConfinedTest, FewerMultiprocessorsGiveTheSameBits) {
  const auto confined =
      OpenCudaBackend(GetParam(), {.relays = true, .stream = MakeConfinedStream()});
  ASSERT_LT(CountMultiprocessors(*confined), CountMultiprocessors(backend()));
  const std::unique_ptr<Backend> cpu = OpenBackend("cpu");
  for (const int32_t rows : {1, 8, 32, 65, 600}) {
    const std::vector<uint64_t> expected = Fingerprints(*cpu, rows);
    EXPECT_EQ(Fingerprints(*confined, rows), expected) << rows;
    EXPECT_EQ(Fingerprints(backend(), rows), expected) << rows;
  }
}

REPROFARM_TEST_ON(ConfinedTest, "cuda:0");

}  // namespace
}  // namespace reprofarm
