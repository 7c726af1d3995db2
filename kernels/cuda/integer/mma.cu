// The `integer` product for any GPU. A block copies stages into a ring in shared memory, and each
// warp multiplies its 16 rows of w by all of the tile's rows of x, digit by digit.
#include "kernels/cuda/integer/tile.cuh"
#include "kernels/cuda/ptx/mma.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kHalves = 2;
constexpr int kThreads = kHalves * kHalfWarps * kWarpSize;
constexpr int kWeightStageBytes = kHalves * kHalfStageBytes;
constexpr int kAccumulators = kWeightDigits + kActivationDigits - 1;
constexpr int kPieceBytes = 16;

template <int kGroups>
constexpr int kStageBytes = kWeightStageBytes + kGroups * ActivationDigits::kGroupBytes;

// Copies `bytes`, which are at most kMostBytes.
template <int kMostBytes>
__device__ __forceinline__ void StartCopyOfRun(uint8_t* to, const uint8_t* from, int bytes) {
#pragma unroll
  for (int round = 0; round < CeilDiv(kMostBytes, kThreads * kPieceBytes); ++round) {
    const int offset = (round * kThreads + threadIdx.x) * kPieceBytes;
    if (offset < bytes) StartCopy<kPieceBytes>(to + offset, from + offset);
  }
}

template <int kGroups>
__device__ __forceinline__ void MultiplyStage(const uint8_t* stage,
                                              Fragment (&accumulators)[kAccumulators][kGroups]) {
  const int row = threadIdx.x % kAtomRows;
  const int block = threadIdx.x % kWarpSize / kAtomRows;
  const int n = threadIdx.x / kWarpSize * kWarpColumns + 2 * row + block % 2;
  uint32_t w[2][kWeightDigits][4];  // For each half of the stage's k.
#pragma unroll
  for (int i = 0; i < 2 * kWeightDigits; ++i) {
    const int k = (i / 2 * 2 + block / 2) * kPieceBytes;
    LoadFourBlocks(stage + OffsetInWeightStage(n, k) + i % 2 * kWeightDigitBytes, w[i / 2][i % 2]);
  }
  const uint8_t* atoms = stage + kWeightStageBytes + OffsetInAtom(row, block * kPieceBytes);
#pragma unroll
  for (int x_digit = 0; x_digit < kActivationDigits; ++x_digit) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      uint32_t x[4];
      LoadFourBlocks(atoms + (group * kActivationDigits + x_digit) * kAtomBytes, x);
#pragma unroll
      for (int i = 0; i < 2 * kWeightDigits; ++i) {
        MultiplyBytes(accumulators[x_digit + i % 2][group], w[i / 2][i % 2], x[i / 2 * 2],
                      x[i / 2 * 2 + 1]);
      }
    }
  }
}

template <int kGroups, int kSlots>
__global__ void __launch_bounds__(kThreads)
    MultiplyWithMma(const __grid_constant__ IntegerJob job) {
  extern __shared__ __align__(128) uint8_t ring[];
  WaitForPreviousKernel();
  for (int index = blockIdx.x; index < job.items; index += gridDim.x) {
    const TileItem item = FindItem<kGroups, kHalves>(job, index);
    const auto slot_of = [&](int stage) { return ring + stage % kSlots * kStageBytes<kGroups>; };
    const auto start_stage = [&](int stage) {
      if (stage < item.end_stage) {
        StartCopyOfRun<kWeightStageBytes>(slot_of(stage), job.w.Half(item.first_column, stage),
                                          kWeightStageBytes);
        StartCopyOfRun<kGroups * ActivationDigits::kGroupBytes>(
            slot_of(stage) + kWeightStageBytes, job.x.Group(stage, item.first_group),
            item.groups * ActivationDigits::kGroupBytes);
      }
      EndCopyGroup();
    };

    __syncthreads();  // Waits until every warp has finished reading the previous item's stages.
#pragma unroll 1
    for (int ahead = 0; ahead < kSlots - 1; ++ahead) start_stage(item.first_stage + ahead);
    Fragment accumulators[kAccumulators][kGroups] = {};
#pragma unroll 1
    for (int stage = item.first_stage; stage < item.end_stage; ++stage) {
      AwaitCopyGroups<kSlots - 2>();
      __syncthreads();
      start_stage(stage + kSlots - 1);
      MultiplyStage(slot_of(stage), accumulators);
    }
    FinishItem(job, item, accumulators);
  }
}

template <int kGroups, int kSlots>
IntegerKernel Describe(double stage_time) {
  return {.name = Cat("mma-", kGroups * kAtomRows, 'x', kHalves * kHalfColumns),
          .groups = kGroups,
          .halves = kHalves,
          .stage_time = stage_time,
          .threads = kThreads,
          .shared_bytes = kSlots * kStageBytes<kGroups>,
          .function = MultiplyWithMma<kGroups, kSlots>};
}

}  // namespace

// The first fits the 64 KiB of shared memory on sm_75, and the others the 99 KiB on sm_86, sm_89
// and sm_120.
std::vector<IntegerKernel> MmaKernels() {
  return {Describe<2, 3>(0.4), Describe<4, 4>(0.6), Describe<kMaxTileGroups, 3>(1.1)};
}

}  // namespace reprofarm::cuda
