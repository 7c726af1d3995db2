#include "kernels/cuda/block/gemm.h"

#include <algorithm>

#include "kernels/cuda/runtime/discovery.h"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

int RowPatches(const BlockKernel& kernel, const Matrix& y) {
  return static_cast<int>(CeilDiv(y.rows, int64_t{kernel.rows} * kernel.cluster_blocks));
}

int ColumnPatches(const BlockKernel& kernel, const Matrix& y) {
  return static_cast<int>(CeilDiv(y.columns, kernel.columns));
}

// The rows of x that a tile loads.
int LoadedRows(const BlockKernel& kernel, const Matrix& y) {
  return static_cast<int>(std::min<int64_t>(kernel.rows, RoundUp(y.rows, kSwizzledRows)));
}

int CountResidentPatches(const BlockKernel& kernel, int multiprocessors) {
  if (kernel.cluster_blocks == 1) return multiprocessors;
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(kernel.cluster_blocks), 1, 1};
  const cudaLaunchConfig_t config{.gridDim = dim3(kernel.cluster_blocks),
                                  .blockDim = dim3(kernel.threads),
                                  .dynamicSmemBytes = kernel.shared_bytes,
                                  .attrs = &cluster,
                                  .numAttrs = 1};
  int clusters = 0;
  Check(cudaOccupancyMaxActiveClusters(&clusters, reinterpret_cast<const void*>(kernel.function),
                                       &config),
        "count the clusters that fit");
  return std::min(clusters, multiprocessors / kernel.cluster_blocks);
}

void SizeRing(const BlockKernel& kernel, int loaded_rows, BlockJob& job) {
  if (kernel.stage_strips == 0) return;
  job.x_strip_bytes = loaded_rows * kStripRowBytes;
  // The tensor cores read a tile's absent rows from whatever follows, which must be in the ring.
  const int spare = (kernel.rows * kStripRowBytes) - job.x_strip_bytes;
  const int stage = kernel.stage_strips * ((kernel.columns * kStripRowBytes) + job.x_strip_bytes);
  job.slots = std::min(kMaxRingSlots, (static_cast<int>(kernel.shared_bytes) - spare) / stage);
}

BlockJob MakeJob(const BlockKernel& kernel, const Product& product, void* scratch) {
  constexpr int kBandRows = 2048;  // Their x stays in L2.
  BlockJob job{.product = product,
               .x = RoundedX(scratch, product.x),
               .row_patches = RowPatches(kernel, product.y),
               .column_patches = ColumnPatches(kernel, product.y),
               .band = kBandRows / (kernel.rows * kernel.cluster_blocks)};
  SizeRing(kernel, LoadedRows(kernel, product.y), job);
  return job;
}

void LaunchJob(const BlockKernel& kernel, const BlockJob& job, const Queue& queue) {
  int patches = job.row_patches * job.column_patches;
  if (kernel.stage_strips > 0) patches = std::min(patches, kernel.resident_patches);
  Launch(queue, kernel.function,
         {dim3(patches * kernel.cluster_blocks), kernel.threads, kernel.shared_bytes,
          kernel.cluster_blocks},
         job);
}

void SetUp(std::vector<BlockKernel>& kernels, int multiprocessors) {
  for (BlockKernel& kernel : kernels) {
    AllowSharedBytes(reinterpret_cast<const void*>(kernel.function), kernel.shared_bytes);
    kernel.resident_patches = CountResidentPatches(kernel, multiprocessors);
  }
}

}  // namespace

BlockDispatch::BlockDispatch(const cudaDeviceProp& properties, const CudaOptions& options)
    : can_overlap_(RunsHopperCode()), kernels_(BlockMmaKernels()) {
  if (RunsWgmma()) std::ranges::move(BlockWgmmaKernels(), std::back_inserter(kernels_));
  std::erase_if(kernels_, [&](const BlockKernel& kernel) {
    return kernel.shared_bytes > properties.sharedMemPerBlockOptin ||
           !kernel.name.starts_with(options.block_kernel);
  });
  const bool uses_wgmma = RunsWgmma() && !options.block_kernel.starts_with("mma");
  expert_kernels_ = uses_wgmma ? ExpertWgmmaKernels() : ExpertMmaKernels();
  const int multiprocessors =
      options.multiprocessors > 0 ? options.multiprocessors : properties.multiProcessorCount;
  SetUp(kernels_, multiprocessors);
  SetUp(expert_kernels_, multiprocessors);
  std::erase_if(kernels_, [](const BlockKernel& kernel) { return kernel.resident_patches == 0; });
  if (kernels_.empty()) throw BadInput("this GPU has no kernel \"", options.block_kernel, '"');
}

// The constants are fitted to gemm_kernels_bench on an H100. The time to read w is left out, as it
// is the same for every kernel.
double BlockDispatch::Estimate(const BlockKernel& kernel, const Product& product) const {
  constexpr double kTileTime = 1.2;
  constexpr double kElementTime = 4.7e-4;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int64_t patches = int64_t{RowPatches(kernel, product.y)} * ColumnPatches(kernel, product.y);
  const double tile = (real(PaddedDepth(product.x.columns) / kStripDepth) * kernel.strip_time) +
                      (kElementTime * LoadedRows(kernel, product.y) * kernel.columns) + kTileTime;
  return real(CeilDiv(patches, kernel.resident_patches)) * tile;
}

void BlockDispatch::Launch(const Product& product, void* scratch, const Queue& queue) const {
  if (product.y.Elements() == 0) return;
  Queue early = queue;
  if (!product.x_is_rounded && product.x.columns > 0) {
    RoundBlocks(product.x, {}, scratch, queue);
    // Rounding writes no weights, so the product may start to read them while it runs.
    early.overlaps = can_overlap_;
  }

  // An activation would hold up the tensor cores, so it runs afterwards, with any rounding.
  Product own = product;
  const bool is_fused = product.then.kind == Elementwise::Kind::kAdd;
  if (!is_fused) {
    own.then = {};
    own.y_is_scratch = false;
  }
  const BlockKernel& kernel = *std::ranges::min_element(
      kernels_, {}, [&](const BlockKernel& it) { return Estimate(it, product); });
  LaunchJob(kernel, MakeJob(kernel, own, scratch), early);
  if (product.rounded != nullptr)
    return RoundBlocks(product.y, product.then, product.rounded, queue);
  if (!is_fused) Apply(product.y, product.then, queue);
}

const BlockKernel& BlockDispatch::ChooseForExperts(const ExpertProduct& product) const {
  const Choices& choices = product.choices;
  if (ExpertTiles::AreWorthSorting(choices)) {
    return *std::find_if(
        expert_kernels_.begin() + 1, expert_kernels_.end() - 1,
        [&](const BlockKernel& it) { return choices.Count() <= it.rows * choices.experts; });
  }
  // Each tile waits for memory once more, so wide ones are better if they keep nearly all of the
  // GPU busy.
  constexpr double kBusyEnough = 0.85;
  const BlockKernel& wide = expert_kernels_[1];
  const int64_t tiles = choices.Count() * ColumnPatches(wide, product.ByChoice(product.y));
  const double busy =
      static_cast<double>(tiles) / static_cast<double>(RoundUp(tiles, wide.resident_patches));
  return busy >= kBusyEnough ? wide : expert_kernels_.front();
}

void BlockDispatch::LaunchExperts(const ExpertProduct& product, const ExpertTiles::Order& order,
                                  void* rounded, void* sorted, const Queue& queue) const {
  const Choices& choices = product.choices;
  const BlockKernel& kernel = ChooseForExperts(product);
  const Matrix x = product.XByRow();
  if (!product.x_is_rounded) RoundBlocks(x, {}, rounded, queue);
  const ExpertTiles tiles = CutIntoTiles(product, order, kernel.rows, queue);
  const Matrix y = product.ByChoice(product.y);
  BlockJob job{.product = {.x = x, .w = product.w.first, .bias = product.bias, .y = y},
               .x = RoundedX(rounded, x),
               .row_patches = tiles.most,
               .column_patches = ColumnPatches(kernel, y),
               .experts = tiles,
               .has_settled_choices = product.has_settled_choices && !tiles.is_sorted};
  if (tiles.is_sorted) {
    job.x = RoundedX(sorted, {.rows = ExpertTiles::MostPlaces(choices.Count(), choices.experts),
                              .columns = x.columns});
    SortRoundedRows(tiles, RoundedX(rounded, x), job.x, queue);
  }
  SizeRing(kernel, tiles.is_sorted ? kernel.rows : kSwizzledRows, job);
  LaunchJob(kernel, job, queue);
}

}  // namespace reprofarm::cuda
