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

// The argument of one launch, which is a list of work items. The first items are whole tiles. Each
// other tile is cut along K into `splits` items, which store their sums in `parts`; the last to
// finish adds them up and completes the tile.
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
  // A counter for each warp of a split tile. All are zero between launches.
  int* arrivals = nullptr;
};

// One kernel configuration. Its tile is 8 * `groups` rows of x by `halves` half panels of w.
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

// These two are defined in round.cu.
void RoundWeights(const Tensor& from, const Tensor& to, const Queue& queue);
// Rounds x and cuts it into digits. It also sets each residual to minus its row's checksum, so that
// the product's correct sums bring it back to zero.
void SliceActivations(const IntegerJob& job, const Queue& queue);

// Chooses among the kernels that the selected GPU can run, and launches the best.
class IntegerDispatch {
 public:
  IntegerDispatch(const cudaDeviceProp& properties, const CudaOptions& options);

  const std::vector<IntegerKernel>& kernels() const { return kernels_; }
  int64_t ScratchBytes(int64_t m, int64_t k) const;
  void Launch(const Product& product, void* scratch, const Queue& queue) const;

 private:
  struct Plan {
    const IntegerKernel* kernel;
    int splits;   // How many ways each tile of the last wave is split along K.
    double time;  // An estimate, in microseconds on an H100.
  };

  Plan Choose(const Product& product) const;
  double Estimate(const IntegerKernel& kernel, const Product& product, int splits) const;
  // How many items of split tiles the scratch memory has room for.
  int Parts(int64_t k) const;

  int multiprocessors_;
  int forced_splits_;
  bool can_overlap_;
  double bytes_per_microsecond_;
  std::vector<IntegerKernel> kernels_;
  Handle<void*, cudaFree> arrivals_;
};

}  // namespace reprofarm::cuda
