// The product for a y with too few large tiles to fill the GPU. Teams from tile.cuh divide K among
// them, in the rounds of rounds.cuh.
#include "kernels/cuda/ordered/rounds.cuh"
#include "kernels/cuda/ordered/tile.cuh"

namespace reprofarm::cuda {
namespace {

template <DType kType, typename TeamShape>
class TileTeam {
 public:
  using Shape = TeamShape;
  // With a second stage, a team of several warps needs one barrier fewer in each step.
  static constexpr int kStages = Shape::kThreads == kWarpSize ? 1 : 2;

  // Holds the operands during a round, and the parts after it.
  union Shared {
    typename Shape::Stage stages[kStages];
    float4 parts[Shape::kRows * Shape::kColumns / 4];
  };

  __device__ TileTeam(const Product& product, TileOrigin origin, Stride stride, Shared& shared)
      : loader_(product, origin, threadIdx.x),
        begin_(stride.begin / kStepDepth),
        step_(stride.step / kStepDepth),
        end_((stride.end + kStepDepth - 1) / kStepDepth),
        shared_(shared) {
    if (begin_ < end_) loader_.Fetch(begin_);
  }

  __device__ __forceinline__ void SumNext() {
    TileParts<Shape> parts(threadIdx.x);
    const int end = min(begin_ + kStepsPerSegment, end_);
#pragma unroll 1
    for (int step = begin_; step < end; ++step) {
      typename Shape::Stage& stage = shared_.stages[static_cast<unsigned>(step) % kStages];
      loader_.Stash(stage);
      Sync();
      if (const int next = step + 1 < end ? step + 1 : begin_ + step_; next < end_)
        loader_.Fetch(next);
      parts.Accumulate(stage);
      if constexpr (kStages == 1) Sync();
    }
    // A team with a short segment, or none, must still reach all of the block's barriers.
    for (int step = max(end, begin_); kStages > 1 && step < begin_ + kStepsPerSegment; ++step)
      Sync();
    Sync();
    begin_ += step_;
#pragma unroll
    for (int r = 0; r < Shape::kThreadRows; ++r) {
#pragma unroll
      for (int run = 0; run < parts.kRunsPerRow; ++run) {
        shared_.parts[(parts.Row(r) * Shape::kColumns + parts.Column(run)) / 4] =
            parts.Take(r, run);
      }
    }
  }

 private:
  __device__ static __forceinline__ void Sync() {
    if constexpr (Shape::kThreads == kWarpSize) {
      __syncwarp();
    } else {
      SyncBlockFromAnywhere();
    }
  }

  TileLoader<kType, Shape> loader_;
  // The fields of the Stride, in units of kStepDepth.
  int begin_;
  int step_;
  int end_;
  Shared& shared_;
};

template <typename Shape, int kTeams, int kBlocksPerSm, int kBlocks = 1>
GemmKernel Describe(KernelSpeed speed) {
  return DescribeRounds<TileTeam, Shape, kTeams, kBlocksPerSm, kBlocks>("split", speed);
}

}  // namespace

std::vector<GemmKernel> SplitKernels() {
  return {Describe<TileShape<16, 64, 4, 8>, 8, 2>({32.9, 1.13, 46}),
          Describe<TileShape<32, 64, 8, 8>, 8, 1>({38.7, 1.0, 175}),
          Describe<TileShape<32, 64, 8, 8>, 8, 1, 2>({38.7, 1.0, 400}),
          Describe<TileShape<32, 128, 8, 8>, 4, 1>({40.6, 1.0, 144})};
}

}  // namespace reprofarm::cuda
