// The screens of a multiprocessor's units. A block takes all the shared memory that it can have, so
// no two share a multiprocessor. screens/reference.cc has the same work for the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/ptx/screened.cuh"
#include "kernels/cuda/screens/screens.h"
#include "kernels/cuda/tensor/stage.cuh"
#include "kernels/screens/work.h"

namespace reprofarm::cuda {
namespace {

static_assert(kScreenThreads == kStageThreads && TensorScreen::kRows == kStageRows &&
              TensorScreen::kRowBytes == kStripRowBytes && TensorScreen::kChunks == kRowChunks);

constexpr unsigned kEveryLane = ~0U;

// One thread's part in one band.
struct Band {
  uint64_t key;
  int index;
  ScreenRandom random;
  ScreenFold fold;
  uint32_t* shared;
  int shared_words;
  uint32_t* out;  // The band's words in global memory.
};

// Making the operands takes far longer than their product, so the product is repeated. A repeat
// enters the output only if it differs from the first.
template <TensorType kType, bool kUsesWgmma>
struct TensorWork {
  static constexpr int kRepeats = 16;

  __device__ static void Run(Band& band) {
    const TensorScreen screen(kType, band.key, band.index);
    auto* stage = reinterpret_cast<std::byte*>(band.shared);
    auto* bias = reinterpret_cast<float*>(stage + kStageBytes);
#pragma unroll 1
    for (int chunk = 0; chunk < kRowChunks; ++chunk) {
      ScreenRandom random = screen.ChunkRandom(threadIdx.x, chunk);
      *reinterpret_cast<uint4*>(stage + OffsetInStrip(threadIdx.x, chunk)) =
          EncodeChunk<kType>([&](int) { return screen.Element(random, threadIdx.x); });
    }
    if (threadIdx.x < kStageRows) bias[threadIdx.x] = screen.Bias(threadIdx.x);
    PublishToTensorCores();
    __syncthreads();

    uint32_t first[4 * kStageRuns];
    uint32_t differences = 0;
#pragma unroll 1
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      StageSums sums;
#pragma unroll
      for (int i = 0; i < 4 * kStageRuns; ++i) sums[i / 4][i % 4] = bias[ColumnOfSum(i / 4, i % 4)];
      MultiplyStage<kType, kUsesWgmma>(stage, sums);
#pragma unroll
      for (int i = 0; i < 4 * kStageRuns; ++i) {
        if (repeat == 0) first[i] = BitsOf(sums[i / 4][i % 4]);
        differences |= first[i] ^ BitsOf(sums[i / 4][i % 4]);
      }
    }
#pragma unroll
    for (const uint32_t bits : first) band.fold.Add(bits);
    if (differences != 0) band.fold.Add(differences);
  }
};

__device__ __forceinline__ void MultiplyRandomBytes(Band& band) {
  uint32_t a[4];
  uint32_t b[2];
  int32_t sums[4];
  for (uint32_t& word : a) word = NextBytes(band.random, band.index);
  for (uint32_t& word : b) word = NextBytes(band.random, band.index);
  for (int32_t& sum : sums) sum = static_cast<int32_t>(NextWord(band.random, band.index) >> 2);
  MultiplyBytes(sums, a, b[0], b[1]);
  for (const int32_t sum : sums) band.fold.Add(static_cast<uint32_t>(sum));
}

struct Narrow {
  __host__ __device__ float operator()(TensorType type, float value) const {
    return type == TensorType::kF16 ? __half2float(__float2half_rn(value))
                                    : __bfloat162float(__float2bfloat16_rn(value));
  }
};

// The functions that saturate or repeat get bands of the range in which they do not.
__device__ __forceinline__ void Approximate(Band& band) {
  const float any = band.random.Float(band.index);
  const float positive = FloatFromBits(BitsOf(any) & ~kSignBit);
  const float moderate = band.random.FloatFrom(band.index - 12);
  band.fold.Add(RoughExp2(moderate));
  band.fold.Add(RoughSine(moderate));
  band.fold.Add(RoughCosine(moderate));
  band.fold.Add(RoughTanh(moderate));
  band.fold.Add(RoughReciprocal(any));
  band.fold.Add(RoughLog2(positive));
  band.fold.Add(RoughInverseRoot(positive));
  band.fold.Add(RoughRoot(positive));
}

__device__ __forceinline__ void Shuffle(Band& band) {
  const uint32_t word = NextWord(band.random, band.index);
  const int distance = band.index + 1;
  band.fold.Add(__shfl_sync(kEveryLane, word, band.random.Next() % 32));
  band.fold.Add(__shfl_xor_sync(kEveryLane, word, distance));
  band.fold.Add(__shfl_up_sync(kEveryLane, word, distance));
  band.fold.Add(__shfl_down_sync(kEveryLane, word, distance));
  band.fold.Add(__ballot_sync(kEveryLane, word & 1));
}

template <UnitKind kKind>
struct StepWork {
  __device__ static void Run(Band& band) {
#pragma unroll 1
    for (int step = 0; step < kScreenSteps; ++step) {
      if constexpr (kKind == UnitKind::kInt8) MultiplyRandomBytes(band);
      if constexpr (kKind == UnitKind::kFp32) ScreenFp32(band.random, band.index, band.fold);
      if constexpr (kKind == UnitKind::kFp64) ScreenFp64(band.random, band.index, band.fold);
      if constexpr (kKind == UnitKind::kInteger) ScreenIntegers(band.random, band.index, band.fold);
      if constexpr (kKind == UnitKind::kConversions)
        ScreenConversions(band.random, band.index, band.fold, Narrow());
      if constexpr (kKind == UnitKind::kSpecial) Approximate(band);
      if constexpr (kKind == UnitKind::kShuffles) Shuffle(band);
    }
  }
};

// Each of these operations gives the same counter in any order.
struct AtomicWork {
  __device__ static void Run(Band& band) {
    const auto counter = [&](int kind, int thread) {
      return band.shared + kind * kScreenThreads + thread;
    };
    for (int kind = 0; kind < 3; ++kind) *counter(kind, threadIdx.x) = 0;
    band.out[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (int step = 0; step < kScreenSteps; ++step) {
      const int thread = band.random.Next() % kScreenThreads;
      const uint32_t word = NextWord(band.random, band.index);
      atomicAdd(counter(0, thread), word);
      atomicXor(counter(1, thread), word);
      atomicMax(counter(2, thread), word);
      atomicSub(band.out + thread, word);
    }
    __threadfence();
    __syncthreads();
    for (int kind = 0; kind < 3; ++kind) band.fold.Add(*counter(kind, threadIdx.x));
    band.fold.Add(atomicExch(band.out + threadIdx.x, 0U));
  }
};

// A thread reads the words that another wrote.
struct SharedMemoryWork {
  __device__ static void Run(Band& band) {
    for (int i = threadIdx.x; i < band.shared_words; i += kScreenThreads)
      band.shared[i] = SharedPattern(band.key, band.index, i);
    __syncthreads();
    for (int i = kScreenThreads - 1 - threadIdx.x; i < band.shared_words; i += kScreenThreads) {
      const uint32_t word = band.shared[i];
      if (i < kCommonSharedWords || word != SharedPattern(band.key, band.index, i))
        band.fold.Add(word);
    }
  }
};

template <typename Work>
__global__ void __launch_bounds__(kScreenThreads, 1)
    ScreenBands(ScreenLaunch launch, int shared_words) {
  extern __shared__ __align__(1024) uint32_t shared[];
  WaitForPreviousKernel();
  // All threads take one id, since a block that is preempted may go on elsewhere.
  if (threadIdx.x == 0) launch.sms[blockIdx.x] = MultiprocessorId();
  __syncthreads();
  const int sm = launch.sms[blockIdx.x];
#pragma unroll 1
  for (int index = 0; index < kScreenBands; ++index) {
    Band band{.key = launch.key,
              .index = index,
              .random = ScreenRandom(launch.key, index, threadIdx.x),
              .fold = ScreenFold(launch.fault, sm, index, threadIdx.x),
              .shared = shared,
              .shared_words = shared_words,
              .out = launch.words + blockIdx.x * kScreenWords + index * kScreenThreads};
    Work::Run(band);
    band.out[threadIdx.x] = band.fold.word();
    __syncthreads();
  }
}

using ScreenKernel = void (*)(ScreenLaunch, int);

ScreenKernel KernelFor(const Unit& unit, bool uses_wgmma) {
  using enum UnitKind;
  switch (unit.kind) {
    case kTensor:
      return WithType(unit.type, [&](auto it) -> ScreenKernel {
        return uses_wgmma ? &ScreenBands<TensorWork<decltype(it)::value, true>>
                          : &ScreenBands<TensorWork<decltype(it)::value, false>>;
      });
    case kInt8:
      return ScreenBands<StepWork<kInt8>>;
    case kFp32:
      return ScreenBands<StepWork<kFp32>>;
    case kFp64:
      return ScreenBands<StepWork<kFp64>>;
    case kInteger:
      return ScreenBands<StepWork<kInteger>>;
    case kConversions:
      return ScreenBands<StepWork<kConversions>>;
    case kSpecial:
      return ScreenBands<StepWork<kSpecial>>;
    case kShuffles:
      return ScreenBands<StepWork<kShuffles>>;
    case kAtomics:
      return ScreenBands<AtomicWork>;
    case kSharedMemory:
      break;
  }
  return ScreenBands<SharedMemoryWork>;
}

}  // namespace

void CudaScreens::Require(const Unit& unit) const {
  if (unit.kind == UnitKind::kTensor) tensor_cores_.Require(unit.type);
}

void CudaScreens::Launch(const Unit& unit, const ScreenLaunch& launch) {
  const ScreenKernel kernel = KernelFor(unit, tensor_cores_.uses_wgmma());
  AllowSharedBytes(reinterpret_cast<const void*>(kernel), shared_bytes_);
  cuda::Launch(queue_, kernel, {dim3(multiprocessors_), kScreenThreads, shared_bytes_}, launch,
               static_cast<int>(shared_bytes_ / sizeof(uint32_t)));
}

}  // namespace reprofarm::cuda
