// The kernels of the `block` product, and the choice among them. All give the same bits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/cuda/block/layout.h"
#include "kernels/cuda/experts/tiles.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/operands.h"

namespace reprofarm::cuda {

// The argument of one launch. A patch is the tiles of one cluster of blocks, or else one tile.
struct BlockJob {
  Product product;  // Its `then` is kNone or kAdd.
  RoundedX x;
  int row_patches = 0;
  int column_patches = 0;
  int band = 0;  // This many rows of patches go through all columns before the next rows start.
  // These two are for kernels with a ring of stages, which holds more of them if M is small.
  int x_strip_bytes = 0;
  int slots = 0;
  // For experts, `product` has the first one's weights and a row of y for each choice. The rows of
  // x are sorted if the tiles are.
  ExpertTiles experts;
  bool has_settled_choices = false;
};

// One kernel configuration. Every tile takes the whole of K, since its blocks are added in order.
struct BlockKernel {
  std::string name;
  int rows;
  int columns;
  int cluster_blocks = 1;  // Their tiles lie one below the other, and share their w.
  int stage_strips = 0;    // The strips in a stage of its ring, or 0 if it has no ring.
  double strip_time;       // The microseconds of one strip in BlockDispatch::Estimate.
  int threads;
  size_t shared_bytes;
  void (*function)(BlockJob);
  int resident_patches = 0;  // How many the GPU runs at once.
};

inline constexpr int kMaxRingSlots = 24;

std::vector<BlockKernel> BlockMmaKernels();    // For any GPU.
std::vector<BlockKernel> BlockWgmmaKernels();  // Only for a GPU that RunsWgmma.
// The same for experts: a narrow one for unsorted choices alone, and then the others by tile size.
std::vector<BlockKernel> ExpertMmaKernels();
std::vector<BlockKernel> ExpertWgmmaKernels();

// These two are defined in round.cu.
void RoundBlockWeights(const Tensor& from, const Tensor& to, const Queue& queue);
// Rounds y, or else the output of an activation of y, as the x of a product.
void RoundBlocks(const Matrix& y, const Elementwise& operation, void* rounded, const Queue& queue);

// Chooses among the kernels that the selected GPU can run, and launches the best.
class BlockDispatch {
 public:
  BlockDispatch(const cudaDeviceProp& properties, const CudaOptions& options);

  const std::vector<BlockKernel>& kernels() const { return kernels_; }
  void Launch(const Product& product, void* scratch, const Queue& queue) const;
  // Writes y, and leaves `then` to the caller. `rounded` is for x as it is, and `sorted` for its
  // rows in the order of the tiles.
  void LaunchExperts(const ExpertProduct& product, const ExpertTiles::Order& order, void* rounded,
                     void* sorted, const Queue& queue) const;

 private:
  double Estimate(const BlockKernel& kernel, const Product& product) const;
  const BlockKernel& ChooseForExperts(const ExpertProduct& product) const;

  bool can_overlap_;
  std::vector<BlockKernel> kernels_;
  std::vector<BlockKernel> expert_kernels_;
};

}  // namespace reprofarm::cuda
