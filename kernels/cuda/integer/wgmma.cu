// The `integer` product on Hopper. Two threads fill a ring of stages in shared memory with bulk
// copies, one thread for w and one for x. Each warpgroup multiplies half a panel of w by the tile's
// x. One instruction takes one digit of w and all three digits of x.
#include "kernels/cuda/integer/tile.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/cuda/ptx/wgmma.cuh"
#include "kernels/cuda/runtime/discovery.h"
#endif

namespace reprofarm::cuda {
namespace {

constexpr int kWarpgroupThreads = kHalfWarps * kWarpSize;
constexpr int kRingBytes = 224 << 10;

#ifndef __CUDA_ARCH_FEAT_SM90_ALL

__device__ bool has_wgmma = false;

template <int kGroups, int kHalves>
__global__ void MultiplyWithWgmma(const __grid_constant__ IntegerJob job) {
  __trap();
}

#else

__device__ bool has_wgmma = true;

constexpr int kAccumulators = kWeightDigits * kActivationDigits;
constexpr int kInstructionDepth = 32;

// The ring, with the memory of its stages.
template <int kGroups, int kHalves>
struct StageRing : Ring {
  static constexpr int kWeightBytes = kHalves * kHalfStageBytes;
  static constexpr int kStageBytes = kWeightBytes + kGroups * ActivationDigits::kGroupBytes;
  static constexpr int kSlots = kRingBytes / kStageBytes;

  __device__ uint8_t* Weights() const { return memory + slot * kStageBytes; }
  __device__ uint8_t* Activations() const { return Weights() + kWeightBytes; }

  uint8_t* memory;
};

// Calls `copy` for each stage of the block's items, once its slot is empty.
template <int kGroups, int kHalves, typename Copy>
__device__ __forceinline__ void Fill(const IntegerJob& job, StageRing<kGroups, kHalves>& ring,
                                     Copy copy) {
  for (int index = blockIdx.x; index < job.items; index += gridDim.x) {
    const TileItem item = FindItem<kGroups, kHalves>(job, index);
#pragma unroll 1
    for (int stage = item.first_stage; stage < item.end_stage; ++stage, ring.Advance()) {
      copy(ring.AwaitEmpty(), item, stage);
    }
  }
}

template <int kGroups>
__device__ __forceinline__ void PinAll(Fragment (&accumulators)[kAccumulators][kGroups]) {
#pragma unroll
  for (int i = 0; i < kAccumulators * kGroups * 4; ++i) {
    Pin(accumulators[i / 4 / kGroups][i / 4 % kGroups][i % 4]);
  }
}

// Multiplies `stages` stages. It releases each slot while the next stage's products are running.
template <int kGroups, int kHalves>
__device__ __forceinline__ void Accumulate(int stages, StageRing<kGroups, kHalves>& ring,
                                           Fragment (&accumulators)[kAccumulators][kGroups]) {
  const int half = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroupThreads, 0);
  const bool is_first_lane = threadIdx.x % kWarpSize == 0;
  int in_use = -1;
  PinAll(accumulators);
#pragma unroll 1
  for (int stage = 0; stage < stages; ++stage, ring.Advance()) {
    const uint64_t w = DescribeAtoms(ring.Weights() + half * kHalfStageBytes);
    const uint64_t x = DescribeAtoms(ring.Activations());
    ring.AwaitFull();
    BeginProducts();
#pragma unroll
    for (int k = 0; k < kStageDepth; k += kInstructionDepth) {
#pragma unroll
      for (int digit = 0; digit < kWeightDigits; ++digit) {
        StartProduct(&accumulators[digit * kActivationDigits],
                     w + (digit * kWeightDigitBytes + k) / 16, x + k / 16);
      }
    }
    EndProducts();
    AwaitProducts<1>();
    if (is_first_lane && in_use >= 0) ring.empty[in_use].Arrive();
    in_use = ring.slot;
  }
  AwaitProducts<0>();
  if (is_first_lane && in_use >= 0) ring.empty[in_use].Arrive();
  PinAll(accumulators);
}

template <int kGroups, int kHalves>
__global__ void __launch_bounds__((kHalves + 1) * kWarpgroupThreads, 1)
    MultiplyWithWgmma(const __grid_constant__ IntegerJob job) {
  constexpr int kMultipliers = kHalves * kWarpgroupThreads;
  // Only the largest tile needs more registers than an even share.
  constexpr bool kMovesRegisters = kGroups == kMaxTileGroups;
  extern __shared__ __align__(1024) uint8_t memory[];
  __shared__ Barrier full[StageRing<kGroups, kHalves>::kSlots];
  __shared__ Barrier empty[StageRing<kGroups, kHalves>::kSlots];
  StageRing<kGroups, kHalves> ring{{full, empty, StageRing<kGroups, kHalves>::kSlots}, memory};
  if (threadIdx.x < ring.kSlots) {
    full[threadIdx.x].Initialize(2);
    empty[threadIdx.x].Initialize(kHalves * kHalfWarps);
  }
  __syncthreads();

  if (threadIdx.x < kMultipliers) {
    if constexpr (kMovesRegisters) TakeRegisters<232>();
    WaitForPreviousKernel();
    for (int index = blockIdx.x; index < job.items; index += gridDim.x) {
      const TileItem item = FindItem<kGroups, kHalves>(job, index);
      Fragment accumulators[kAccumulators][kGroups] = {};
      Accumulate(item.end_stage - item.first_stage, ring, accumulators);
      FinishItem(job, item, accumulators);
    }
    return;
  }
  if constexpr (kMovesRegisters) GiveRegisters<40>();
  if (threadIdx.x == kMultipliers) {  // No overlapping kernel writes w, so there is no wait.
    Fill(job, ring, [&](Barrier& barrier, const TileItem& item, int stage) {
      barrier.ArriveWithCopy(ring.Weights(), job.w.Half(item.first_column, stage),
                             ring.kWeightBytes);
    });
  } else if (threadIdx.x == kMultipliers + kWarpSize) {
    WaitForPreviousKernel();
    Fill(job, ring, [&](Barrier& barrier, const TileItem& item, int stage) {
      barrier.ArriveWithCopy(ring.Activations(), job.x.Group(stage, item.first_group),
                             item.groups * ActivationDigits::kGroupBytes);
    });
  }
}

#endif

template <int kGroups, int kHalves>
IntegerKernel Describe(double stage_time) {
  return {.name = Cat("wgmma-", kGroups * kAtomRows, 'x', kHalves * kHalfColumns),
          .groups = kGroups,
          .halves = kHalves,
          .stage_time = stage_time,
          .threads = (kHalves + 1) * kWarpgroupThreads,
          .shared_bytes = kRingBytes,
          .function = MultiplyWithWgmma<kGroups, kHalves>};
}

}  // namespace

bool RunsWgmma() {
  bool is_loaded = false;
  Check(cudaMemcpyFromSymbol(&is_loaded, has_wgmma, sizeof(is_loaded)), "load its kernels");
  return is_loaded;
}

std::vector<IntegerKernel> WgmmaKernels() {
  if (!RunsWgmma()) return {};
  return {Describe<1, 2>(0.18), Describe<2, 1>(0.16),  Describe<2, 2>(0.21),
          Describe<4, 1>(0.19), Describe<4, 2>(0.275), Describe<kMaxTileGroups, 2>(0.45)};
}

}  // namespace reprofarm::cuda
