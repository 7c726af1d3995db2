// The product kernels, and the choice among them. All read one packed copy of the weights and give
// the same bits.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

// Weights lie as [N / 32][K / G][32][G], where a group of G elements is 16 bytes: the lanes of a
// warp read 512 consecutive bytes, and each gets consecutive k of its own row of w.
inline constexpr int kPanelShift = 5;
inline constexpr int kPanel = 1 << kPanelShift;
inline constexpr int kGroupBytes = 16;
inline constexpr int kDepthPadding = 64;  // K is padded to a multiple of this.

inline Layout PackedLayout(DType dtype, int64_t k) {
  return {.panel_shift = kPanelShift,
          .group_shift = dtype == DType::kF32 ? 2 : 3,
          .padded_columns = RoundUp(k, kDepthPadding)};
}

// How fast a kernel is, from gemm_kernels_bench on Hopper at K = 4096. Only the ratios matter.
struct KernelSpeed {
  double outputs_per_microsecond;  // On one full multiprocessor.
  double fewest_tiles;             // A last wave of fewer tiles takes as long as this many.
};

// One configuration of one kernel. Block b computes tile (b % row tiles, b / row tiles) of y.
struct GemmKernel {
  std::string name;
  int tile_rows;
  int tile_columns;
  int tile_depth;  // Any K takes as long as the next multiple of this.
  KernelSpeed speed;
  int blocks_per_multiprocessor;
  int threads;
  size_t shared_bytes;
  std::array<const void*, 3> functions;  // By DType. Each takes one Product.
};

std::vector<GemmKernel> StreamKernels();  // A few rows: bound by reading the weights.
std::vector<GemmKernel> SplitKernels();   // Too few tiles to fill the GPU: warps share out K.
std::vector<GemmKernel> TiledKernels();   // Many rows: bound by FMAs.

// The kernels that the selected GPU can run.
class GemmDispatch {
 public:
  // With a name in `only`, that kernel takes every product.
  GemmDispatch(const cudaDeviceProp& properties, std::string_view only);

  const std::vector<GemmKernel>& kernels() const { return kernels_; }
  void Launch(const Product& product, const Queue& queue) const;

 private:
  const GemmKernel& Choose(const Product& product) const;

  int multiprocessors_;
  std::vector<GemmKernel> kernels_;
};

}  // namespace reprofarm::cuda
