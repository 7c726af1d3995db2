// The product for about eight rows, which is bound both by reading the weights and by FMAs. It uses
// the rounds of rounds.cuh, with one warp as a team. The warp copies its next steps' operands to
// shared memory asynchronously and unconverted, and widens the weights as it uses them.
#include "kernels/cuda/ordered/rounds.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kGroupsPerStep = 2;

// A lane computes every row of the tile, in every 32nd column.
template <int kColumnCount, int kStageCount>
struct PipeShape {
  static constexpr int kRows = 8;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kThreads = kWarpSize;
  static constexpr int kThreadRows = kRows;
  static constexpr int kThreadColumns = kColumns / kThreads;
  static constexpr int kStages = kStageCount;
};

template <DType kType, typename TeamShape>
class PipeTeam {
 public:
  using Shape = TeamShape;

  struct Stage {
    float4 x[Shape::kRows][kGroupsPerStep * kGroup<DType::kBf16> / 4];  // Enough for any type.
    uint4 w[kGroupsPerStep][Shape::kColumns];
  };
  struct Shared {
    Stage stages[Shape::kStages];
    float4 parts[Shape::kRows * Shape::kColumns / 4];
  };

  // Rows past the edge of x or w repeat the last one; their outputs are never stored.
  __device__ PipeTeam(const Product& product, TileOrigin origin, Stride stride, Shared& shared)
      : stride_(stride),
        next_k_(stride.begin),
        is_aligned_(HasAlignedRows(product.x)),
        shared_(shared),
        x_(product.x.Row(min(origin.m + XRow(), product.x.rows - 1))) {
#pragma unroll
    for (int c = 0; c < Shape::kThreadColumns; ++c) {
      w_[c] = FirstGroup<kType>(product.w, min(origin.n + Column(c), product.w.rows - 1));
    }
#pragma unroll 1
    for (int s = 0; s < Shape::kStages - 1; ++s) StartStep(shared.stages[s]);
  }

  __device__ __forceinline__ void SumNext() {
    float parts[Shape::kThreadRows][Shape::kThreadColumns] = {};
    const int end = min(stride_.begin + kSegment, stride_.end);
#pragma unroll 1
    for (int k = stride_.begin; k < end; k += kDepth) {
      AwaitCopyGroups<Shape::kStages - 2>();
      __syncwarp();
      StartStep(shared_.stages[(stage_ == 0 ? Shape::kStages : stage_) - 1]);
#pragma unroll
      for (int g = 0; g < kGroupsPerStep; ++g) Accumulate(shared_.stages[stage_], g, parts);
      stage_ = stage_ + 1 == Shape::kStages ? 0 : stage_ + 1;
    }
    stride_.begin += stride_.step;
    auto* out = reinterpret_cast<float*>(shared_.parts);
#pragma unroll
    for (int r = 0; r < Shape::kThreadRows; ++r) {
#pragma unroll
      for (int c = 0; c < Shape::kThreadColumns; ++c)
        out[r * Shape::kColumns + Column(c)] = parts[r][c];
    }
  }

 private:
  static constexpr int kDepth = kGroupsPerStep * kGroup<kType>;
  static constexpr int kVectorsPerRow = kDepth / 4;

  __device__ static unsigned Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int Column(int c) { return c * kWarpSize + Lane(); }
  // The row of x from which this lane copies at most one vector in each step.
  __device__ static int XRow() { return Lane() / kVectorsPerRow; }

  // Starts the copies of the next step, if there is one.
  __device__ __forceinline__ void StartStep(Stage& stage) {
    if (next_k_ < stride_.end) {
      const int64_t first_group = static_cast<unsigned>(next_k_) / kGroup<kType>;
#pragma unroll
      for (int g = 0; g < kGroupsPerStep; ++g) {
#pragma unroll
        for (int c = 0; c < Shape::kThreadColumns; ++c)
          StartCopy<16>(&stage.w[g][Column(c)], w_[c] + (first_group + g) * kPanel);
      }
      if (XRow() < Shape::kRows) StartVectorOfX(stage.x[XRow()][Lane() % kVectorsPerRow]);
      next_k_ += kDepth;
      if (next_k_ % kSegment == 0) next_k_ += stride_.step - kSegment;
    }
    EndCopyGroup();
  }

  // Columns past the edge of x are zeros.
  __device__ __forceinline__ void StartVectorOfX(float4& to) const {
    const int k = next_k_ + Lane() % kVectorsPerRow * 4;
    if (is_aligned_) return StartCopy<16>(&to, x_ + min(k, stride_.end - 4), k < stride_.end);
#pragma unroll 1
    for (int j = 0; j < 4; ++j)
      StartCopy<4>(&to.x + j, x_ + min(k + j, stride_.end - 1), k + j < stride_.end);
  }

  __device__ static __forceinline__ void Accumulate(
      const Stage& stage, int group, float (&parts)[Shape::kThreadRows][Shape::kThreadColumns]) {
    float w[Shape::kThreadColumns][kGroup<kType>];
#pragma unroll
    for (int c = 0; c < Shape::kThreadColumns; ++c)
      WidenGroup<kType>(stage.w[group][Column(c)], w[c]);
#pragma unroll
    for (int i = 0; i < kGroup<kType>; i += 4) {
#pragma unroll
      for (int r = 0; r < Shape::kThreadRows; ++r) {
        const float4 four = stage.x[r][(group * kGroup<kType> + i) / 4];
        const float x[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
#pragma unroll
          for (int c = 0; c < Shape::kThreadColumns; ++c)
            parts[r][c] = Fma(x[j], w[c][i + j], parts[r][c]);
        }
      }
    }
  }

  Stride stride_;
  int next_k_;
  int stage_ = 0;
  bool is_aligned_;
  Shared& shared_;
  const float* x_;
  const uint4* w_[Shape::kThreadColumns];
};

template <typename Shape, int kTeams, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  return DescribeRounds<PipeTeam, Shape, kTeams, kBlocksPerSm>("piped", speed);
}

}  // namespace

std::vector<GemmKernel> PipedKernels() {
  return {Describe<PipeShape<64, 4>, 8, 2>({27.1, 1.23, 62}),
          Describe<PipeShape<128, 3>, 4, 3>({29.1, 1.16, 34})};
}

}  // namespace reprofarm::cuda
