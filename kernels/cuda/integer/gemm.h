// The kernels of the `integer` product, and how its tiles are shared out. All give the same bits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/cuda/integer/layout.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

inline constexpr int kHalfWarps = kHalfColumns / kWarpColumns;
inline constexpr int kMaxTileGroups = 8;
// A 32-bit accumulator takes two products of digits for each k, and must stay below 2^31.
inline constexpr int kMaxStagesInAccumulator = (1 << 16) / kStageDepth - 1;

// One launch. Its first items are whole tiles. The other tiles are each cut along K into `splits`
// items, which leave their sums in memory; the last to arrive adds them up and finishes the tile.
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
  int64_t* parts = nullptr;  // `part_size` sums for each item of a split tile.
  int part_size = 0;
  int* arrivals = nullptr;  // For each warp of a split tile. All are zero between launches.
};

// Its tile is `groups` times eight rows of x, by `halves` halves of a panel of w.
struct IntegerKernel {
  std::string name;
  int groups;
  int halves;
  double stage_time;  // The microseconds of one stage on an H100, if it need not wait for memory.
  int threads;
  size_t shared_bytes;
  void (*function)(IntegerJob);
};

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
  int64_t ScratchBytes(int64_t m, int64_t k) const;
  void Launch(const Product& product, void* scratch, const Queue& queue) const;

 private:
  struct Plan {
    const IntegerKernel* kernel;
    int splits;   // Of the tiles in the last wave.
    double time;  // An estimate, in microseconds on an H100.
  };

  Plan Choose(const Product& product) const;
  double Estimate(const IntegerKernel& kernel, const Product& product, int splits) const;
  // How many parts the scratch has room for.
  int Parts(int64_t k) const;

  int multiprocessors_;
  int forced_splits_;
  bool can_overlap_;
  double bytes_per_microsecond_;
  std::vector<IntegerKernel> kernels_;
  Handle<void*, cudaFree> arrivals_;
};

}  // namespace reprofarm::cuda
