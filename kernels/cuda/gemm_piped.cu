// The product for tens of rows, in rounds. A team is one warp. It keeps asynchronous copies of its
// next steps in flight, of the operands as they lie in memory, and widens weights as it uses them.
#include "kernels/cuda/gemm_rounds.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kGroupsPerStep = 2;

// A thread's rows and columns are interleaved with those of the other lanes.
template <int kRowCount, int kColumnCount, int kThreadRowCount, int kStageCount>
struct PipeShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kThreadRows = kThreadRowCount;
  static constexpr int kLanesDown = kRows / kThreadRows;
  static constexpr int kLanesAcross = kWarpSize / kLanesDown;
  static constexpr int kThreadColumns = kColumns / kLanesAcross;
  static constexpr int kThreads = kWarpSize;
  static constexpr int kStages = kStageCount;
};

template <DType kType, typename TeamShape>
class PipeTeam {
 public:
  using Shape = TeamShape;

  struct Stage {
    // Of the same size for every type. The spare vector puts neighbouring rows in different banks.
    float4 x[Shape::kRows][kGroupsPerStep * kGroup<DType::kBf16> / 4 + (Shape::kLanesDown > 2)];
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
        shared_(shared) {
#pragma unroll
    for (int i = 0; i < kXCopies; ++i)
      x_[i] = product.x.Row(min(origin.m + XRow(i), product.x.rows - 1));
#pragma unroll
    for (int i = 0; i < kWCopies; ++i) {
      w_[i] =
          FirstGroup<kType>(product.w, min(origin.n + i * kWarpSize + Lane(), product.w.rows - 1));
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
        out[Row(r) * Shape::kColumns + Column(c)] = parts[r][c];
    }
  }

 private:
  static constexpr int kDepth = kGroupsPerStep * kGroup<kType>;
  static constexpr int kVectorsPerRow = kDepth / 4;
  static constexpr int kXCopies = CeilDiv(Shape::kRows * kVectorsPerRow, kWarpSize);
  static constexpr int kWCopies = Shape::kColumns / kWarpSize;

  __device__ static unsigned Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int Row(int r) { return r * Shape::kLanesDown + Lane() / Shape::kLanesAcross; }
  __device__ static int Column(int c) {
    return c * Shape::kLanesAcross + Lane() % Shape::kLanesAcross;
  }
  __device__ static int XRow(int i) { return (i * kWarpSize + Lane()) / kVectorsPerRow; }

  // Starts the copies of the next step, if there is one. Columns past the edge of x are zeros.
  __device__ __forceinline__ void StartStep(Stage& stage) {
    if (next_k_ < stride_.end) {
#pragma unroll
      for (int i = 0; i < kGroupsPerStep * kWCopies; ++i) {
        const int64_t group = static_cast<unsigned>(next_k_) / kGroup<kType> + i / kWCopies;
        StartCopy<16>(&stage.w[i / kWCopies][i % kWCopies * kWarpSize + Lane()],
                      w_[i % kWCopies] + group * kPanel);
      }
      const int k = next_k_ + Lane() % kVectorsPerRow * 4;
#pragma unroll
      for (int i = 0; i < kXCopies; ++i) {
        if (Shape::kRows * kVectorsPerRow < kWarpSize && XRow(i) >= Shape::kRows) break;
        auto* to = reinterpret_cast<float*>(&stage.x[XRow(i)][Lane() % kVectorsPerRow]);
        if (is_aligned_) {
          StartCopy<16>(to, x_[i] + min(k, stride_.end - 4), k < stride_.end);
          continue;
        }
#pragma unroll 1
        for (int j = 0; j < 4; ++j)
          StartCopy<4>(to + j, x_[i] + min(k + j, stride_.end - 1), k + j < stride_.end);
      }
      next_k_ += kDepth;
      if (next_k_ % kSegment == 0) next_k_ += stride_.step - kSegment;
    }
    EndCopyGroup();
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
        const float4 four = stage.x[Row(r)][(group * kGroup<kType> + i) / 4];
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
  const float* x_[kXCopies];
  const uint4* w_[kWCopies];
};

template <typename Shape, int kTeams, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  return DescribeRounds<PipeTeam, Shape, kTeams, kBlocksPerSm>("piped", speed);
}

}  // namespace

std::vector<GemmKernel> PipedKernels() {
  return {Describe<PipeShape<8, 32, 4, 6>, 8, 2>({1, 1, 1}),
          Describe<PipeShape<8, 64, 8, 4>, 8, 2>({1, 1, 1}),
          Describe<PipeShape<8, 128, 8, 3>, 4, 3>({1, 1, 1}),
          Describe<PipeShape<16, 32, 8, 4>, 8, 2>({1, 1, 1}),
          Describe<PipeShape<16, 64, 8, 3>, 8, 2>({1, 1, 1}),
          Describe<PipeShape<16, 128, 8, 3>, 8, 1>({1, 1, 1}),
          Describe<PipeShape<32, 32, 8, 3>, 8, 2>({1, 1, 1}),
          Describe<PipeShape<32, 64, 16, 3>, 8, 1>({1, 1, 1}),
          Describe<PipeShape<32, 64, 8, 3>, 8, 1>({1, 1, 1})};
}

}  // namespace reprofarm::cuda
