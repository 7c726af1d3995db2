// The products of experts in `ordered` and `integer` arithmetic. A block takes a tile through a
// panel of 32 columns. Each lane has one column, and the warps share out K.
#include "kernels/cuda/experts/grouped.h"
#include "kernels/cuda/integer/gemm.h"
#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kTileRows = kSwizzledRows;
static_assert(kTileRows <= kWarps && kPanel == kWarpSize);

struct PanelJob {
  PanelJob(const ExpertProduct& of, const ExpertTiles::Order& order, const Queue& queue)
      : product{.x = of.XByRow(), .w = of.w.first, .bias = of.bias, .y = of.ByChoice(of.y)},
        tiles(CutIntoTiles(of, order, kTileRows, queue)),
        panels(static_cast<int>(CeilDiv(of.w.first.rows, kPanel))) {}

  Grid grid() const { return {dim3(tiles.most * panels), kThreads}; }

  __device__ bool Exists() const { return blockIdx.x / panels < tiles.Count(); }
  __device__ ExpertTile Tile() const { return tiles.At(blockIdx.x / panels); }
  __device__ int Column() const { return blockIdx.x % panels * kPanel + threadIdx.x % kWarpSize; }
  // Rows beyond the tile's last repeat that one.
  __device__ int RowOfX(const ExpertTile& tile, int row) const {
    return tiles.RowOfXAt(tile.first + min(row, tile.count - 1));
  }
  template <typename T>
  __device__ T* OfExpert(T* of_first, const ExpertTile& tile) const {
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(of_first) +
                                tile.expert * tiles.weight_stride);
  }

  // Warp r stores row r.
  __device__ bool Stores(const ExpertTile& tile) const {
    return threadIdx.x / kWarpSize < tile.count && Column() < product.y.columns;
  }
  __device__ void Store(const ExpertTile& tile, float total) const {
    const int choice = tiles.ChoiceAt(tile.first + threadIdx.x / kWarpSize);
    product.y.Row(choice)[Column()] =
        product.Finish(total, tile.expert * product.y.columns + Column());
  }

  Product product;  // With the first expert's weights, and a row of y for each choice.
  ExpertTiles tiles;
  int panels;
};

// Sums one segment for a lane's column. `groups` is its first group of weights.
template <DType kType, int kRows>
__device__ __forceinline__ void SumSegment(const uint4* groups, int depth,
                                           const float (&x)[kRows][kSegment],
                                           float (&sums)[kRows]) {
  constexpr int kLoads = kDepthPadding / 8;
  for (int first = 0; first < depth; first += kLoads * kGroup<kType>) {
    uint4 loaded[kLoads];
#pragma unroll
    for (int g = 0; g < kLoads; ++g)
      loaded[g] = __ldg(groups + (first / kGroup<kType> + g) * kPanel);
#pragma unroll
    for (int g = 0; g < kLoads; ++g) {
      float w[kGroup<kType>];
      WidenGroup<kType>(loaded[g], w);
#pragma unroll
      for (int i = 0; i < kRows * kGroup<kType>; ++i) {
        const int row = i / kGroup<kType>;
        const int k = i % kGroup<kType>;
        sums[row] = Fma(x[row][first + g * kGroup<kType> + k], w[k], sums[row]);
      }
    }
  }
}

// In each round a warp sums one segment, and then the segments are added in order.
template <DType kType, int kRows>
__global__ void __launch_bounds__(kThreads)
    MultiplyOrderedPanels(const __grid_constant__ PanelJob job) {
  __shared__ __align__(16) float x[kWarps][kRows][kSegment];
  __shared__ float segment_sums[kWarps][kRows][kWarpSize];
  WaitForPreviousKernel();
  if (!job.Exists()) return;
  const ExpertTile tile = job.Tile();
  const int warp = threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  const int depth = static_cast<int>(job.product.x.columns);
  const uint4* groups = job.OfExpert(FirstGroup<kType>(job.product.w, job.Column()), tile);
  const float* rows[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) rows[r] = job.product.x.Row(job.RowOfX(tile, r));

  float total = 0.0F;
  for (int round = 0; round < depth; round += kWarps * kSegment) {
    const int start = round + warp * kSegment;
#pragma unroll
    for (int i = 0; i < kRows * kSegment; i += kWarpSize) {
      const int k = i % kSegment + lane;
      x[warp][i / kSegment][k] = start + k < depth ? rows[i / kSegment][start + k] : 0.0F;
    }
    __syncthreads();
    float sums[kRows] = {};
    SumSegment<kType>(groups + start / kGroup<kType> * kPanel, min(kSegment, depth - start),
                      x[warp], sums);
#pragma unroll
    for (int r = 0; r < kRows; ++r) segment_sums[warp][r][lane] = sums[r];
    __syncthreads();
    // A segment beyond K adds +0, which changes no total.
    for (int s = 0; s < kWarps && warp < kRows; ++s) total += segment_sums[s][warp][lane];
  }
  if (job.Stores(tile)) job.Store(tile, total);
}

__device__ __forceinline__ int DotOfBytes(int4 a, int4 b, int sum) {
  return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

// The digits of one stage of a row of w, in pieces of 16.
struct StageOfWeights {
  static constexpr int kPieces = kStageDepth / sizeof(int4);

  __device__ int64_t Dot(const ActivationDigits& x, int stage, int row) const {
    int by_power[kWeightDigits + kActivationDigits - 1] = {};
#pragma unroll
    for (int i = 0; i < kPieces * kActivationDigits; ++i) {
      const int piece = i / kActivationDigits;
      const int digit = i % kActivationDigits;
      const int4 bytes =
          *reinterpret_cast<const int4*>(x.Group(stage, row / kAtomRows) + digit * kAtomBytes +
                                         OffsetInAtom(row % kAtomRows, piece * sizeof(int4)));
#pragma unroll
      for (int own = 0; own < kWeightDigits; ++own)
        by_power[digit + own] = DotOfBytes(digits[piece][own], bytes, by_power[digit + own]);
    }
    return by_power[0] + int64_t{by_power[1]} * (1 << 8) + int64_t{by_power[2]} * (1 << 16) +
           int64_t{by_power[3]} * (1 << 24);
  }

  int4 digits[kPieces][kWeightDigits];
};

template <int kRows>
__global__ void __launch_bounds__(kThreads)
    MultiplyIntegerPanels(const __grid_constant__ PanelJob job, WeightDigits w,
                          ActivationDigits x) {
  __shared__ int64_t warp_sums[kWarps][kRows][kWarpSize];
  WaitForPreviousKernel();
  if (!job.Exists()) return;
  const ExpertTile tile = job.Tile();
  const int warp = threadIdx.x / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  int rows[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) rows[r] = job.RowOfX(tile, r);

  int64_t sums[kRows] = {};
  for (int stage = warp; stage < w.stages; stage += kWarps) {
    StageOfWeights weights;
#pragma unroll
    for (int i = 0; i < StageOfWeights::kPieces * kWeightDigits; ++i) {
      const uint8_t* low = job.OfExpert(
          w.LowDigit(job.Column(), stage * kStageDepth + i / kWeightDigits * sizeof(int4)), tile);
      weights.digits[i / kWeightDigits][i % kWeightDigits] =
          __ldg(reinterpret_cast<const int4*>(low + i % kWeightDigits * kWeightDigitBytes));
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) sums[r] += weights.Dot(x, stage, rows[r]);
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) warp_sums[warp][r][lane] = sums[r];
  __syncthreads();
  if (!job.Stores(tile)) return;
  int64_t sum = 0;
  for (int other = 0; other < kWarps; ++other) sum += warp_sums[other][warp][lane];
  job.Store(tile, RoundSum(sum, x.exponents[job.RowOfX(tile, warp)] +
                                    job.OfExpert(w.parts.exponents, tile)[job.Column()]));
}

template <DType kType>
void LaunchOrdered(const PanelJob& job, const Queue& queue) {
  Launch(queue,
         job.tiles.is_sorted ? MultiplyOrderedPanels<kType, kTileRows>
                             : MultiplyOrderedPanels<kType, 1>,
         job.grid(), job);
}

}  // namespace

void MultiplyOrderedExperts(const ExpertProduct& product, const ExpertTiles::Order& order,
                            const Queue& queue) {
  const PanelJob job(product, order, queue);
  switch (job.product.w.dtype) {
    case DType::kF32:
      return LaunchOrdered<DType::kF32>(job, queue);
    case DType::kBf16:
      return LaunchOrdered<DType::kBf16>(job, queue);
    case DType::kF16:
      return LaunchOrdered<DType::kF16>(job, queue);
    case DType::kInt16:
    case DType::kFixed16:
      break;
  }
  throw UnexpectedType(job.product.w.dtype);
}

void MultiplyIntegerExperts(const ExpertProduct& product, const ExpertTiles::Order& order,
                            void* digits, const Queue& queue) {
  const PanelJob job(product, order, queue);
  const IntegerJob rounding{.product = job.product,
                            .w = WeightDigits(job.product.w),
                            .x = ActivationDigits(digits, job.product.x)};
  SliceActivations(rounding, queue);
  Launch(queue, job.tiles.is_sorted ? MultiplyIntegerPanels<kTileRows> : MultiplyIntegerPanels<1>,
         job.grid(), job, rounding.w, rounding.x);
}

}  // namespace reprofarm::cuda
