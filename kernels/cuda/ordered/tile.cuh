// A team of warps that multiplies a tile of x by a tile of w, a few k at a time. The operands go
// from global memory to registers, then widened and with k outermost to shared memory, from where
// each thread sums a small block of outputs in ascending k.
#pragma once

#include "kernels/cuda/ordered/common.cuh"

namespace reprofarm::cuda {

inline constexpr int kStepDepth = 16;  // The k in one step.
inline constexpr int kStepsPerSegment = kSegment / kStepDepth;

// The lanes of a warp form a 4 × 8 grid. A thread's rows and columns come in runs of four.
inline constexpr int kLaneRows = 4;
inline constexpr int kLaneColumns = 8;

template <int kRowCount, int kColumnCount, int kThreadRowCount, int kThreadColumnCount>
struct TileShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kColumns = kColumnCount;
  static constexpr int kThreadRows = kThreadRowCount;
  static constexpr int kThreadColumns = kThreadColumnCount;
  static constexpr int kThreads = kRows * kColumns / (kThreadRows * kThreadColumns);

  struct alignas(16) Stage {
    float x[kStepDepth][kRows + 4];  // The padding avoids bank conflicts in the transposing stores.
    float w[kStepDepth][kColumns];
  };
};

// One thread's share of moving a step's operands. Rows past the edge of x or w repeat the last
// one; their outputs are never stored.
template <DType kType, typename Shape>
class TileLoader {
 public:
  __device__ TileLoader(const Product& product, TileOrigin origin, unsigned thread)
      : thread_(thread % Shape::kThreads),
        depth_(static_cast<int>(product.x.columns)),
        aligned_depth_(HasAlignedRows(product.x) ? depth_ : 0) {
#pragma unroll
    for (int i = 0; i < kXLoads; ++i) {
      x_[i] = product.x.Row(min(origin.m + XRow(i), product.x.rows - 1)) + XDepth(i);
    }
#pragma unroll
    for (int i = 0; i < kWLoads; ++i) {
      w_[i] = FirstGroup<kType>(product.w, min(origin.n + WColumn(i), product.w.rows - 1)) +
              WGroup(i) * kPanel;
    }
  }

  // Starts reading a step into registers.
  __device__ __forceinline__ void Fetch(int step) {
    const int k = step * kStepDepth;
#pragma unroll
    for (int i = 0; i < kWLoads; ++i) {
      w_values_[i] = __ldg(w_[i] + int64_t{step} * (kStepDepth / kGroup<kType> * kPanel));
    }
    if (k + kStepDepth <= aligned_depth_) {
#pragma unroll
      for (int i = 0; i < kXLoads; ++i) {
        x_values_[i] = *reinterpret_cast<const float4*>(x_[i] + k);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kXLoads; ++i) {
        x_values_[i] = LoadRaggedFour(x_[i] + k, depth_ - k - XDepth(i));
      }
    }
  }

  // Writes the fetched step to shared memory.
  __device__ __forceinline__ void Stash(typename Shape::Stage& stage) const {
#pragma unroll
    for (int i = 0; i < kXLoads; ++i) {
      stage.x[XDepth(i)][XRow(i)] = x_values_[i].x;
      stage.x[XDepth(i) + 1][XRow(i)] = x_values_[i].y;
      stage.x[XDepth(i) + 2][XRow(i)] = x_values_[i].z;
      stage.x[XDepth(i) + 3][XRow(i)] = x_values_[i].w;
    }
#pragma unroll
    for (int i = 0; i < kWLoads; ++i) {
      float weights[kGroup<kType>];
      WidenGroup<kType>(w_values_[i], weights);
#pragma unroll
      for (int j = 0; j < kGroup<kType>; ++j) {
        stage.w[WGroup(i) * kGroup<kType> + j][WColumn(i)] = weights[j];
      }
    }
  }

 private:
  static constexpr int kXLoads = Shape::kRows * kStepDepth / 4 / Shape::kThreads;
  static constexpr int kWLoads = Shape::kColumns * kStepDepth / kGroup<kType> / Shape::kThreads;
  static_assert(kXLoads > 0 && kWLoads > 0);

  // Two neighbouring lanes read one 32-byte sector of a row of x.
  __device__ unsigned Item(int i) const { return i * Shape::kThreads + thread_; }
  __device__ int XRow(int i) const { return Item(i) / 2 % Shape::kRows; }
  __device__ int XDepth(int i) const { return Item(i) / (2 * Shape::kRows) * 8 + Item(i) % 2 * 4; }
  __device__ int WColumn(int i) const { return Item(i) % Shape::kColumns; }
  __device__ int WGroup(int i) const { return Item(i) / Shape::kColumns; }

  unsigned thread_;
  int depth_;
  int aligned_depth_;  // Up to here, x can be read 16 bytes at a time.
  const float* x_[kXLoads];
  const uint4* w_[kWLoads];
  float4 x_values_[kXLoads];
  uint4 w_values_[kWLoads];
};

// One thread's partial sums over the current segment.
template <typename Shape>
class TileParts {
 public:
  static constexpr int kRunsPerRow = Shape::kThreadColumns / 4;

  __device__ explicit TileParts(unsigned thread) {
    constexpr int kWarpRows = kLaneRows * Shape::kThreadRows;
    constexpr int kWarpColumns = kLaneColumns * Shape::kThreadColumns;
    constexpr int kWarpsAcross = Shape::kColumns / kWarpColumns;
    const int warp = thread % Shape::kThreads / kWarpSize;
    const int lane = thread % kWarpSize;
    // Lanes one apart share columns and lanes two apart share rows, which lets shared memory serve
    // a 16-byte load of either in two passes instead of four.
    first_row_ = warp / kWarpsAcross * kWarpRows + (lane / 16 * 2 + lane % 2) * 4;
    first_column_ = warp % kWarpsAcross * kWarpColumns + lane / 2 % kLaneColumns * 4;
  }

  // Where this thread's row r and run of four columns lie in the tile.
  __device__ int Row(int r) const { return first_row_ + r / 4 * (4 * kLaneRows) + r % 4; }
  __device__ int Column(int run) const { return first_column_ + run * (4 * kLaneColumns); }

  __device__ __forceinline__ void Accumulate(const typename Shape::Stage& stage) {
#pragma unroll
    for (int k = 0; k < kStepDepth; ++k) {
      alignas(16) float x[Shape::kThreadRows];
      alignas(16) float w[Shape::kThreadColumns];
#pragma unroll
      for (int r = 0; r < Shape::kThreadRows; r += 4) CopyFour(&stage.x[k][Row(r)], &x[r]);
#pragma unroll
      for (int run = 0; run < kRunsPerRow; ++run) CopyFour(&stage.w[k][Column(run)], &w[4 * run]);
#pragma unroll
      for (int r = 0; r < Shape::kThreadRows; ++r) {
#pragma unroll
        for (int i = 0; i < Shape::kThreadColumns; ++i) {
          // The direction alternates, so that consecutive FMAs always share an operand.
          const int c = r % 2 == 0 ? i : Shape::kThreadColumns - 1 - i;
          parts_[r][c] = Fma(x[r], w[c], parts_[r][c]);
        }
      }
    }
  }

  // Returns four parts, and resets them to zero.
  __device__ __forceinline__ float4 Take(int r, int run) {
    float* parts = &parts_[r][4 * run];
    const float4 taken = {parts[0], parts[1], parts[2], parts[3]};
    parts[0] = parts[1] = parts[2] = parts[3] = 0.0F;
    return taken;
  }

 private:
  __device__ static __forceinline__ void CopyFour(const float* from, float* to) {
    *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
  }

  int first_row_;
  int first_column_;
  float parts_[Shape::kThreadRows][Shape::kThreadColumns] = {};
};

}  // namespace reprofarm::cuda
