// The kernel of ReprofarmMatmul. A block computes a square tile of one matrix of the batch, and a
// thread a few of its elements, each in one chain of FMAs through k.
#include "capi/cuda/launchers.h"

namespace reprofarm::capi {
namespace {

constexpr int kSide = 16;  // The threads form a square.
constexpr int kOwn = 4;    // A thread has this many rows and columns, kSide apart.
constexpr int kTile = kSide * kOwn;
constexpr int kDepth = 16;

__global__ void __launch_bounds__(kSide* kSide)
    MultiplyTiles(const __grid_constant__ ReprofarmMatmul job) {
  __shared__ float a[kTile][kDepth + 1];
  __shared__ float b[kDepth][kTile];
  const Cell column_tile = Cell::Of(blockIdx.x, CeilDiv(job.n, kTile));
  const Cell row_tile = Cell::Of(column_tile.row, CeilDiv(job.m, kTile));
  const int64_t matrix = row_tile.row;
  const int x = threadIdx.x % kSide;
  const int y = threadIdx.x / kSide;
  const auto row = [&](int i) { return row_tile.column * kTile + i * kSide + y; };
  const auto column = [&](int i) { return column_tile.column * kTile + i * kSide + x; };

  // Elements outside the operands read as zeros, which change no sum.
  static_assert(kDepth == kSide);
  float sums[kOwn][kOwn] = {};
  for (int64_t first = 0; first < job.k; first += kDepth) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const bool has_a = row(i) < job.m && first + x < job.k;
      const bool has_b = column(i) < job.n && first + y < job.k;
      a[i * kSide + y][x] = has_a ? job.a[(matrix * job.m + row(i)) * job.k + first + x] : 0.0F;
      b[y][i * kSide + x] = has_b ? job.b[(matrix * job.k + first + y) * job.n + column(i)] : 0.0F;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kOwn * kOwn; ++i) {
        float& sum = sums[i / kOwn][i % kOwn];
        sum = Fma(a[i / kOwn * kSide + y][k], b[k][i % kOwn * kSide + x], sum);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kOwn * kOwn; ++i) {
    if (row(i / kOwn) >= job.m || column(i % kOwn) >= job.n) continue;
    job.out[(matrix * job.m + row(i / kOwn)) * job.n + column(i % kOwn)] =
        Canonical(sums[i / kOwn][i % kOwn] + 0.0F);
  }
}

}  // namespace

void LaunchMatmul(const ReprofarmMatmul& job, const cuda::Queue& queue) {
  const int64_t tiles = job.batch * CeilDiv(job.m, kTile) * CeilDiv(job.n, kTile);
  if (tiles > INT32_MAX) throw BadInput("a product has too many outputs for one launch");
  cuda::Launch(queue, MultiplyTiles, {dim3(tiles), kSide * kSide}, job);
}

}  // namespace reprofarm::capi
