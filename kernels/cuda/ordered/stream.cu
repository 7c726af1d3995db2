// The product for a few rows of x, which is bound by reading the weights once.
//
// A block computes kRows × kColumns outputs. It is made of teams of kLanes lanes. A team takes one
// segment at a time, and each of its lanes runs through that segment for a few rows of w, straight
// from global memory. The parts meet in shared memory, where they are added in ascending order.
#include <algorithm>

#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {
namespace {

// A lane takes kLaneColumnCount rows of w, and kGroupCount groups of each in a step.
template <int kRowCount, int kLaneCount, int kLaneColumnCount, int kGroupCount, int kWarps>
struct StreamShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kLanes = kLaneCount;
  static constexpr int kLaneColumns = kLaneColumnCount;
  static constexpr int kColumns = kLanes * kLaneColumns;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kTeams = kThreads / kLanes;
  static constexpr int kOutputs = kRows * kColumns;
  static constexpr int kSegmentsPerFold = RoundUp(std::min(128, 4096 / kOutputs), kTeams);
  static constexpr int kGroupsPerStep = kGroupCount;

  struct Shared {
    // Each team's step of x. The spare vector puts the teams of a warp in different banks.
    float4 x[kTeams][kRows * kGroupsPerStep * kGroup<DType::kBf16> / 4 + 1];
    float parts[kSegmentsPerFold][kOutputs];
  };
};

// One lane of a team. It works in steps of kDepth consecutive k, and reads the next step's operands
// while it multiplies this one's.
template <DType kType, typename Shape>
class StreamLane {
 public:
  static constexpr int kDepth = Shape::kGroupsPerStep * kGroup<kType>;

  __device__ StreamLane(const Product& product, TileOrigin origin, float4* staged)
      : x_(product.x), first_m_(origin.m), lane_(threadIdx.x % Shape::kLanes), staged_(staged) {
#pragma unroll
    for (int c = 0; c < Shape::kLaneColumns; ++c) {
      w_[c] = FirstGroup<kType>(product.w, min(origin.n + Column(c), product.w.rows - 1));
    }
  }

  // Fetches the first step. Its weights load while the previous kernel is still computing x.
  __device__ __forceinline__ void FetchFirst(int k, bool exists) {
#pragma unroll
    for (int g = 0; exists && g < Shape::kGroupsPerStep; ++g) FetchWeights(k, g);
    WaitForPreviousKernel();
    if (exists) FetchRows(k);
  }

  // Multiplies the step that was fetched, and fetches the one at `next_k` unless that is negative.
  __device__ __forceinline__ void Step(int next_k) {
    StageRows();
    if (next_k >= 0) FetchRows(next_k);
#pragma unroll
    for (int g = 0; g < Shape::kGroupsPerStep; ++g) {
      float weights[Shape::kLaneColumns][kGroup<kType>];
#pragma unroll
      for (int c = 0; c < Shape::kLaneColumns; ++c) WidenGroup<kType>(groups_[g][c], weights[c]);
      if (next_k >= 0) FetchWeights(next_k, g);
#pragma unroll
      for (int i = 0; i < kGroup<kType>; i += 4) {
#pragma unroll
        for (int r = 0; r < Shape::kRows; ++r) {
          const float4 x = staged_[(r * kDepth + g * kGroup<kType> + i) / 4];
#pragma unroll
          for (int c = 0; c < Shape::kLaneColumns; ++c) {
            const float* w = &weights[c][i];
            parts_[r][c] =
                Fma(x.w, w[3], Fma(x.z, w[2], Fma(x.y, w[1], Fma(x.x, w[0], parts_[r][c]))));
          }
        }
      }
    }
  }

  // Writes a finished segment's parts to `out`, and resets them to zero.
  __device__ __forceinline__ void TakeParts(float* out) {
#pragma unroll
    for (int r = 0; r < Shape::kRows; ++r) {
#pragma unroll
      for (int c = 0; c < Shape::kLaneColumns; ++c) {
        out[r * Shape::kColumns + Column(c)] = parts_[r][c];
        parts_[r][c] = 0.0F;
      }
    }
  }

 private:
  static constexpr int kVectorsPerRow = kDepth / 4;
  static constexpr int kVectors = Shape::kRows * kVectorsPerRow;
  static constexpr int kRowLoads = CeilDiv(kVectors, Shape::kLanes);

  __device__ int Column(int c) const { return c * Shape::kLanes + lane_; }
  // Where the team has more lanes than x has vectors, the spare lanes read one again.
  __device__ unsigned Vector(int i) const { return (i * Shape::kLanes + lane_) % kVectors; }

  // Uses streaming loads, so that the weights do not evict everything else from L2.
  __device__ __forceinline__ void FetchWeights(unsigned k, int g) {
#pragma unroll
    for (int c = 0; c < Shape::kLaneColumns; ++c) {
      groups_[g][c] = __ldcs(w_[c] + int64_t{k / kGroup<kType>} * kPanel + g * kPanel);
    }
  }

  // Rows past the edge of x repeat the last one, and columns past it are zeros.
  __device__ __forceinline__ void FetchRows(int k) {
    const auto fetch = [&](auto load) {
#pragma unroll
      for (int i = 0; i < kRowLoads; ++i) {
        const int column = k + Vector(i) % kVectorsPerRow * 4;
        rows_[i] = load(x_.Row(min(first_m_ + Vector(i) / kVectorsPerRow, x_.rows - 1)) + column,
                        static_cast<int>(x_.columns) - column);
      }
    };
    if (HasAlignedRows(x_) && k + kDepth <= x_.columns) {
      fetch([](const float* from, int) { return *reinterpret_cast<const float4*>(from); });
    } else {
      fetch([](const float* from, int valid) { return LoadRaggedFour(from, valid); });
    }
  }

  __device__ __forceinline__ void StageRows() {
    const unsigned team = kAllLanes >> (kWarpSize - Shape::kLanes)
                                           << (threadIdx.x % kWarpSize - lane_);
    __syncwarp(team);
#pragma unroll
    for (int i = 0; i < kRowLoads; ++i) {
      if (i * Shape::kLanes + lane_ < kVectors) staged_[Vector(i)] = rows_[i];
    }
    __syncwarp(team);
  }

  const Matrix& x_;
  int64_t first_m_;
  unsigned lane_;
  float4* staged_;
  const uint4* w_[Shape::kLaneColumns];
  uint4 groups_[Shape::kGroupsPerStep][Shape::kLaneColumns];
  float4 rows_[kRowLoads];
  float parts_[Shape::kRows][Shape::kLaneColumns] = {};
};

template <DType kType, typename Shape, int kBlocksPerSm>
__global__ void __launch_bounds__(Shape::kThreads, kBlocksPerSm) GemmStream(const Product product) {
  using Lane = StreamLane<kType, Shape>;
  constexpr int kTotals = CeilDiv(Shape::kOutputs, Shape::kThreads);
  extern __shared__ float4 dynamic_shared[];
  auto& shared = *reinterpret_cast<typename Shape::Shared*>(dynamic_shared);
  const TileOrigin origin = TileOriginOf(blockIdx.x, product.y, Shape::kRows, Shape::kColumns);
  const int team = threadIdx.x / Shape::kLanes;
  const int depth = static_cast<int>(product.w.layout.padded_columns);
  const int segments = static_cast<int>(CeilDiv(depth, kSegment));
  Lane lane(product, origin, shared.x[team]);
  float totals[kTotals] = {};

  lane.FetchFirst(team * kSegment, team < segments);
  for (int first = 0; first < segments; first += Shape::kSegmentsPerFold) {
    const int count = min(Shape::kSegmentsPerFold, segments - first);
    if (first > 0) __syncthreads();
    for (int s = team; s < count; s += Shape::kTeams) {
      const int begin = (first + s) * kSegment;
      const int end = min(begin + kSegment, depth);
      const int next_begin =
          first + s + Shape::kTeams < segments ? begin + Shape::kTeams * kSegment : -1;
#pragma unroll 1
      for (int k = begin + Lane::kDepth; k <= end; k += Lane::kDepth) {
        lane.Step(k < end ? k : next_begin);
      }
      lane.TakeParts(shared.parts[s]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTotals; ++i) {
      const int output = i * Shape::kThreads + threadIdx.x;
      if (output >= Shape::kOutputs) break;
#pragma unroll 8
      for (int s = 0; s < count; ++s) totals[i] += shared.parts[s][output];
    }
  }

#pragma unroll
  for (int i = 0; i < kTotals; ++i) {
    const int output = i * Shape::kThreads + threadIdx.x;
    const int64_t m = origin.m + output / Shape::kColumns;
    const int64_t n = origin.n + output % Shape::kColumns;
    const float value = product.Finish(totals[i], min(n, product.y.columns - 1));
    const float next = __shfl_down_sync(kAllLanes, value, 1);
    if (output < Shape::kOutputs && m < product.y.rows && n < product.y.columns) {
      StoreOne(product, m, n, value, next);
    }
  }
}

template <typename Shape, int kBlocksPerSm>
GemmKernel Describe(KernelSpeed speed) {
  return {
      .name = Cat("stream-", Shape::kRows, 'x', Shape::kColumns, '-', Shape::kLaneColumns, 'x',
                  Shape::kGroupsPerStep, '-', Shape::kThreads / kWarpSize),
      .tile_rows = Shape::kRows,
      .tile_columns = Shape::kColumns,
      .tile_depth = Shape::kTeams * kSegment,
      .is_bound_by_memory = true,
      .speed = speed,
      .blocks_per_multiprocessor = kBlocksPerSm,
      .threads = Shape::kThreads,
      .shared_bytes = sizeof(typename Shape::Shared),
      .functions = {reinterpret_cast<const void*>(GemmStream<DType::kF32, Shape, kBlocksPerSm>),
                    reinterpret_cast<const void*>(GemmStream<DType::kBf16, Shape, kBlocksPerSm>),
                    reinterpret_cast<const void*>(GemmStream<DType::kF16, Shape, kBlocksPerSm>)}};
}

}  // namespace

std::vector<GemmKernel> StreamKernels() {
  return {Describe<StreamShape<1, 8, 1, 4, 8>, 4>({5.3, 2.53, 801}),
          Describe<StreamShape<1, 16, 1, 8, 4>, 4>({4.2, 1.25, 66}),
          Describe<StreamShape<2, 16, 1, 8, 8>, 2>({10.1, 1.21, 617}),
          Describe<StreamShape<2, 16, 1, 8, 4>, 4>({8.4, 1.18, 71}),
          Describe<StreamShape<4, 8, 2, 4, 8>, 2>({20.5, 1.53, 1307}),
          Describe<StreamShape<4, 16, 2, 4, 8>, 2>({19.6, 1.24, 441}),
          Describe<StreamShape<4, 16, 2, 4, 4>, 4>({17.1, 1.71, 142}),
          Describe<StreamShape<8, 16, 2, 2, 16>, 1>({23.6, 1.0, 306})};
}

}  // namespace reprofarm::cuda
