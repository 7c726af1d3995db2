// The product for a few rows of x, where reading the weights once is all that matters.
//
// A block computes kRows × kColumns outputs. It is made of teams of kColumns lanes. A team takes
// one segment at a time, and each of its lanes runs through that segment for one row of w, straight
// from global memory. The parts meet in shared memory, where one thread for each output adds them
// in ascending order.
#include "kernels/cuda/gemm_common.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kLoadsInFlight = 8;

template <int kRowCount, int kColumnCount, int kWarps>
struct StreamShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kTeams = kThreads / kColumns;
  static constexpr int kOutputs = kRows * kColumns;
  static constexpr int kSegmentsPerFold = 4096 / kOutputs;
  static_assert(kOutputs <= kThreads && kSegmentsPerFold % kTeams == 0);

  struct Shared {
    // Each team's piece of x. The spare vector puts the teams of a warp in different banks.
    float4 x[kTeams][kRows * kDepthPadding / 4 + 1];
    float parts[kSegmentsPerFold][kOutputs];
  };
};

// Copies x[m .. m + kRows)[k .. k + kDepth) to a team's shared memory, with zeros past the edges.
template <typename Shape, int kDepth>
__device__ __forceinline__ void StageRows(const Matrix& x, int64_t m, int k, int lane,
                                          float4* staged) {
  constexpr int kPerRow = kDepth / 4;
  const bool is_whole = HasAlignedRows(x) && k + kDepth <= x.columns;
#pragma unroll
  for (int first = 0; first < Shape::kRows * kPerRow; first += Shape::kColumns) {
    const int i = first + lane;
    if (i >= Shape::kRows * kPerRow) break;
    const int column = k + i % kPerRow * 4;
    const float* source = x.Row(min(m + i / kPerRow, x.rows - 1)) + column;
    staged[i] = is_whole ? *reinterpret_cast<const float4*>(source)
                         : LoadRaggedFour(source, static_cast<int>(x.columns) - column);
  }
}

// One lane's parts of one segment: one for each row of x.
template <DType kType, typename Shape>
__device__ __forceinline__ void SumSegment(const Product& product, TileOrigin origin, int segment,
                                           float4* staged, float (&parts)[Shape::kRows]) {
  constexpr int kDepth = kLoadsInFlight * kGroup<kType>;
  const int lane = threadIdx.x % Shape::kColumns;
  const unsigned team = kAllLanes >> (kWarpSize - Shape::kColumns)
                                         << (threadIdx.x % kWarpSize - lane);
  const uint4* w = FirstGroup<kType>(product.w, origin.n + lane);
  const int end = min((segment + 1) * kSegment, static_cast<int>(product.w.layout.padded_columns));

  for (int k = segment * kSegment; k < end; k += kDepth) {
    uint4 groups[kLoadsInFlight];
#pragma unroll
    for (int g = 0; g < kLoadsInFlight; ++g) {
      groups[g] = __ldg(w + (int64_t{k / kGroup<kType>} + g) * kPanel);
    }
    __syncwarp(team);
    StageRows<Shape, kDepth>(product.x, origin.m, k, lane, staged);
    __syncwarp(team);
#pragma unroll
    for (int g = 0; g < kLoadsInFlight; ++g) {
      float weights[kGroup<kType>];
      WidenGroup<kType>(groups[g], weights);
#pragma unroll
      for (int i = 0; i < kGroup<kType>; i += 4) {
#pragma unroll
        for (int r = 0; r < Shape::kRows; ++r) {
          const float4 x = staged[(r * kDepth + g * kGroup<kType> + i) / 4];
          parts[r] = Fma(x.x, weights[i], parts[r]);
          parts[r] = Fma(x.y, weights[i + 1], parts[r]);
          parts[r] = Fma(x.z, weights[i + 2], parts[r]);
          parts[r] = Fma(x.w, weights[i + 3], parts[r]);
        }
      }
    }
  }
}

template <DType kType, typename Shape>
__global__ void __launch_bounds__(Shape::kThreads) GemmStream(const Product product) {
  extern __shared__ float4 dynamic_shared[];
  auto& shared = *reinterpret_cast<typename Shape::Shared*>(dynamic_shared);
  const TileOrigin origin = BlockOrigin(product.y, Shape::kRows, Shape::kColumns);
  const int team = threadIdx.x / Shape::kColumns;
  const int lane = threadIdx.x % Shape::kColumns;
  const int segments = static_cast<int>(CeilDiv(product.x.columns, kSegment));

  float total = 0.0F;
  for (int first = 0; first < segments; first += Shape::kSegmentsPerFold) {
    const int count = min(Shape::kSegmentsPerFold, segments - first);
    if (first > 0) __syncthreads();
    for (int s = team; s < count; s += Shape::kTeams) {
      float parts[Shape::kRows] = {};
      SumSegment<kType, Shape>(product, origin, first + s, shared.x[team], parts);
#pragma unroll
      for (int r = 0; r < Shape::kRows; ++r) shared.parts[s][r * Shape::kColumns + lane] = parts[r];
    }
    __syncthreads();
    if (threadIdx.x < Shape::kOutputs) {
#pragma unroll 8
      for (int s = 0; s < count; ++s) total += shared.parts[s][threadIdx.x];
    }
  }

  const int64_t m = origin.m + team;
  const int64_t n = origin.n + lane;
  if (threadIdx.x < Shape::kOutputs && m < product.y.rows && n < product.y.columns) {
    product.y.Row(m)[n] = product.Finish(total, n);
  }
}

template <int kRows, int kColumns, int kWarps>
GemmKernel Describe(KernelSpeed speed) {
  using Shape = StreamShape<kRows, kColumns, kWarps>;
  return {.name = Cat("stream-", kRows, 'x', kColumns, '-', kWarps),
          .tile_rows = kRows,
          .tile_columns = kColumns,
          .tile_depth = kDepthPadding,
          .speed = speed,
          .threads = Shape::kThreads,
          .shared_bytes = sizeof(typename Shape::Shared),
          .functions = {reinterpret_cast<const void*>(GemmStream<DType::kF32, Shape>),
                        reinterpret_cast<const void*>(GemmStream<DType::kBf16, Shape>),
                        reinterpret_cast<const void*>(GemmStream<DType::kF16, Shape>)}};
}

}  // namespace

std::vector<GemmKernel> StreamKernels() {
  return {Describe<1, 8, 8>({6.2, 4.0}), Describe<2, 16, 8>({11.7, 2.4}),
          Describe<4, 32, 8>({17.4, 1.65}), Describe<8, 32, 8>({19, 1.4})};
}

}  // namespace reprofarm::cuda
