// A model's kernels on a few of the GPU's multiprocessors, as in a MIG slice or a smaller card.
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"
#include "kernels/memory.h"
#include "kernels/operation_runner.h"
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
std::vector<uint64_t> Fingerprints(Backend& backend, std::string_view arithmetic, int32_t rows) {
  constexpr Heads kHeads = {.queries = 32, .keys = 4, .size = 128};
  constexpr int64_t kHidden = 2200;
  OperationRunner runner(backend, arithmetic);
  const Matrix x = runner.NewMatrix(rows + 1, kHidden);
  const Matrix normalized = runner.NewMatrix(rows, kHidden);
  DeviceWeights w(backend, DType::kBf16, kHeads.QkvColumns(), kHidden);
  const Matrix qkv = runner.NewMatrix(rows, kHeads.QkvColumns());
  const Matrix out = runner.NewMatrix(rows, kHeads.queries * kHeads.size);
  const AttentionInput input = runner.NewSequence(kHeads, qkv);
  backend.Generate(Generator::For(1, 0, 0), x.AsTensor());
  backend.Generate(Generator::For(1, 1, -5), w.view());
  runner.Run(Normalization{x.Rows(0, rows), {.gain = x.Row(rows)}, normalized});
  runner.Run(Product{.x = normalized, .w = runner.SetWeights(std::move(w), rows), .y = qkv});
  runner.Run(HeadPreparation{input, {}});
  runner.Run(Attention{input, out});
  return backend.FingerprintRows(out.AsTensor());
}

class ConfinedTest : public BackendTest {};

// The back end still plans for the whole GPU, so most blocks of a relay wait for a place.
TEST_P(ConfinedTest, FewerMultiprocessorsGiveTheSameBits) {
  const auto confined =
      OpenCudaBackend(GetParam(), {.relays = true, .stream = MakeConfinedStream()});
  ASSERT_LT(CountMultiprocessors(*confined), CountMultiprocessors(backend()));
  const std::unique_ptr<Backend> cpu = OpenBackend("cpu");
  for (const int32_t rows : {1, 8, 32, 65, 600}) {
    for (const char* arithmetic : {"ordered", "block"}) {
      const std::vector<uint64_t> expected = Fingerprints(*cpu, arithmetic, rows);
      EXPECT_EQ(Fingerprints(*confined, arithmetic, rows), expected) << arithmetic << rows;
      EXPECT_EQ(Fingerprints(backend(), arithmetic, rows), expected) << arithmetic << rows;
    }
  }
}

REPROFARM_TEST_ON(ConfinedTest, "cuda:0");

}  // namespace
}  // namespace reprofarm
