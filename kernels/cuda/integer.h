// The kernels of the `integer` product, and how its tiles are shared out. All give the same bits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/integer_layout.h"
#include "kernels/cuda/launch.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

inline constexpr int kTileWarps = kTileColumns / kWarpColumns;
inline constexpr int kMaxTileGroups = 8;
// A 32-bit accumulator takes two products of digits for each k, and must stay below 2^31.
inline constexpr int kMaxStagesInAccumulator = (1 << 16) / kStageDepth - 1;

// One launch. Its first items are whole tiles. The other tiles are each cut along K into `splits`
// items, which add up their sums in memory; the last to arrive finishes the tile.
struct IntegerJob {
  Product product;
  WeightDigits w;
  ActivationDigits x;
  int row_tiles = 0;
  int column_tiles = 0;
  int first_tile = 0;
  int whole_tiles = 0;
  int splits = 1;
  int items = 0;
  // For each split tile, room for the largest. Both are zero between launches.
  uint64_t* shared_sums = nullptr;
  int* arrivals = nullptr;  // One for each warp.
};

struct IntegerKernel {
  std::string name;
  int groups;  // A tile has eight times so many rows of x.
  int threads;
  size_t shared_bytes;
  void (*function)(IntegerJob);
};

// Each by rising tile size.
std::vector<IntegerKernel> MmaKernels();    // For any GPU.
std::vector<IntegerKernel> WgmmaKernels();  // None unless the selected GPU runs code for sm_90a.

// integer_round.cu
void RoundWeights(const Tensor& from, const Tensor& to, const Queue& queue);
// Sets each residual to minus its row's checksum, for the product to add its sums to.
void SliceActivations(const IntegerJob& job, const Queue& queue);

// The kernels that the selected GPU can run.
class IntegerDispatch {
 public:
  IntegerDispatch(const cudaDeviceProp& properties, const CudaOptions& options);

  const std::vector<IntegerKernel>& kernels() const { return kernels_; }
  void Launch(const Product& product, void* scratch, const Queue& queue) const;

 private:
  const IntegerKernel& Choose(int64_t m) const;
  void LaunchTiles(const IntegerKernel& kernel, IntegerJob job, int split_tiles,
                   const Queue& queue) const;

  int multiprocessors_;
  int forced_splits_;
  bool can_overlap_;
  std::vector<IntegerKernel> kernels_;
  Handle<void*, cudaFree> shared_sums_;
  Handle<void*, cudaFree> arrivals_;
};

}  // namespace reprofarm::cuda
