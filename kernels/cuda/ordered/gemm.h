// The product kernels, and the choice among them. All read one packed copy of the weights and give
// the same bits.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

// Weights are stored as [N / 32][K / G][32][G], where a group of G elements is 16 bytes. The lanes
// of a warp read 512 consecutive bytes, and each gets consecutive k of its own row of w.
inline constexpr int kPanelShift = 5;
inline constexpr int kPanel = 1 << kPanelShift;
inline constexpr int kGroupBytes = 16;
inline constexpr int kDepthPadding = 64;  // K is padded to a multiple of this.

inline Layout PackedLayout(DType dtype, int64_t k) {
  return {.panel_shift = kPanelShift,
          .group_shift = std::countr_zero(static_cast<uint64_t>(kGroupBytes / ElementBytes(dtype))),
          .padded_columns = RoundUp(k, kDepthPadding)};
}

// How fast a kernel is, fitted to gemm_kernels_bench on Hopper. Only the ratios matter.
struct KernelSpeed {
  double outputs_per_microsecond;  // On one full multiprocessor, at K = 4096.
  double fewest_tiles;             // A last wave of fewer tiles takes as long as this many.
  double fixed_depth;              // The cost of starting and finishing a tile, in steps of K.
};

// One configuration of one kernel. Tile t of y is (t % row tiles, t / row tiles).
struct GemmKernel {
  std::string name;
  int tile_rows;
  int tile_columns;
  int tile_depth;  // The k in one round, in which each team of threads in a block sums one segment.
  int tile_blocks = 1;  // The blocks that share a tile. More than one form a cluster.
  bool can_relay = false;
  bool is_bound_by_memory = false;
  KernelSpeed speed;
  int blocks_per_multiprocessor;
  int threads;
  size_t shared_bytes;
  // The kernel for FP32, BF16 and FP16 weights. Each takes a Product, and may take a Relay too.
  std::array<const void*, 3> functions;

  const void* FunctionFor(DType dtype) const {
    switch (dtype) {
      case DType::kF32:
        return functions[0];
      case DType::kBf16:
        return functions[1];
      case DType::kF16:
        return functions[2];
      case DType::kInt16:
      case DType::kFixed16:
        break;
    }
    throw UnexpectedType(dtype);
  }
};

// Tiles seldom divide evenly among the multiprocessors. So the first blocks take a whole tile each,
// and the last blocks, the sharing blocks, take equal shares of the remaining tiles' rounds. One
// sharing block may begin a tile and the next continue from its totals, which keeps the order of
// the sums.
struct Relay {
  int whole_tiles = 0;
  int tiles = 0;  // The tiles that are shared; at least one for each sharing block.
  int sharing_blocks = 0;
  float* totals = nullptr;  // One tile of totals for each sharing block.
  int* is_ready = nullptr;  // A flag for each sharing block. All are zero between launches.
};

std::vector<GemmKernel> StreamKernels();  // A few rows: bound by reading the weights.
std::vector<GemmKernel> PipedKernels();   // About eight rows: bound by reading and by FMAs.
std::vector<GemmKernel> SplitKernels();   // Too few tiles to fill the GPU: warps share out K.
std::vector<GemmKernel> TiledKernels();   // Many rows: bound by FMAs.

// Chooses among the kernels that the selected GPU can run, and launches the best.
class GemmDispatch {
 public:
  GemmDispatch(const cudaDeviceProp& properties, const CudaOptions& options);

  const std::vector<GemmKernel>& kernels() const { return kernels_; }
  void Launch(const Product& product, const Queue& queue) const;

 private:
  struct Plan {
    const GemmKernel* kernel;
    Relay relay;
    double time;  // An estimate, in arbitrary units.
  };

  Plan PlanWholeTiles(const GemmKernel& kernel, const Product& product) const;
  Plan PlanRelay(const GemmKernel& kernel, const Product& product) const;
  Plan Choose(const Product& product) const;

  int multiprocessors_;
  std::optional<bool> relays_;
  std::vector<GemmKernel> kernels_;
  Handle<void*, cudaFree> relay_totals_;
  Handle<void*, cudaFree> relay_flags_;
};

}  // namespace reprofarm::cuda
