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

BlockJob MakeJob(const BlockKernel& kernel, const Product& product, void* scratch) {
  constexpr int kBandRows = 2048;  // Their x stays in L2.
  BlockJob job{.product = product,
               .x = RoundedX(scratch, product.x),
               .row_patches = RowPatches(kernel, product.y),
               .column_patches = ColumnPatches(kernel, product.y),
               .band = kBandRows / (kernel.rows * kernel.cluster_blocks),
               .x_strip_bytes = LoadedRows(kernel, product.y) * kStripRowBytes};
  if (kernel.stage_strips > 0) {
    // The tensor cores read a tile's absent rows from whatever follows, which must be in the ring.
    const int spare = (kernel.rows * kStripRowBytes) - job.x_strip_bytes;
    const int stage = kernel.stage_strips * ((kernel.columns * kStripRowBytes) + job.x_strip_bytes);
    job.slots = std::min(kMaxRingSlots, (static_cast<int>(kernel.shared_bytes) - spare) / stage);
  }
  return job;
}

}  // namespace

BlockDispatch::BlockDispatch(const cudaDeviceProp& properties, const CudaOptions& options)
    : can_overlap_(RunsHopperCode()), kernels_(BlockMmaKernels()) {
  if (RunsWgmma()) std::ranges::move(BlockWgmmaKernels(), std::back_inserter(kernels_));
  std::erase_if(kernels_, [&](const BlockKernel& kernel) {
    return kernel.shared_bytes > properties.sharedMemPerBlockOptin ||
           !kernel.name.starts_with(options.block_kernel);
  });
  for (BlockKernel& kernel : kernels_) {
    AllowSharedBytes(reinterpret_cast<const void*>(kernel.function), kernel.shared_bytes);
    kernel.resident_patches =
        CountResidentPatches(kernel, options.multiprocessors > 0 ? options.multiprocessors
                                                                 : properties.multiProcessorCount);
  }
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
  const BlockJob job = MakeJob(kernel, own, scratch);
  int patches = job.row_patches * job.column_patches;
  if (kernel.stage_strips > 0) patches = std::min(patches, kernel.resident_patches);
  cuda::Launch(early, kernel.function,
               {dim3(patches * kernel.cluster_blocks), kernel.threads, kernel.shared_bytes,
                kernel.cluster_blocks},
               job);
  if (product.rounded != nullptr)
    return RoundBlocks(product.y, product.then, product.rounded, queue);
  if (!is_fused) Apply(product.y, product.then, queue);
}

}  // namespace reprofarm::cuda
