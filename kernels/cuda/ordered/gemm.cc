#include "kernels/cuda/ordered/gemm.h"

#include <algorithm>

#include "kernels/cuda/runtime/discovery.h"

namespace reprofarm::cuda {
namespace {

// A sharing block's overhead for changing between its tiles, in steps of K.
constexpr double kRelayDepth = 160;
// The cost of a team that is idle in the last round, relative to one that has a segment.
constexpr double kIdleCost = 0.2;

int64_t Tiles(const GemmKernel& kernel, const Matrix& y) {
  return CeilDiv(y.rows, kernel.tile_rows) * CeilDiv(y.columns, kernel.tile_columns);
}

// The cost of one tile in steps of K, with padding and fixed overhead.
double TileDepth(const GemmKernel& kernel, int64_t k) {
  return static_cast<double>(k) +
         (kIdleCost * static_cast<double>(RoundUp(k, kernel.tile_depth) - k)) +
         kernel.speed.fixed_depth;
}

// The time that `blocks` blocks on one multiprocessor take over `depth` k each.
double WaveTime(const GemmKernel& kernel, int64_t blocks, double depth) {
  return std::max(static_cast<double>(blocks), kernel.speed.fewest_tiles) * kernel.tile_rows *
         kernel.tile_columns * depth / kernel.speed.outputs_per_microsecond;
}

}  // namespace

GemmDispatch::GemmDispatch(const cudaDeviceProp& properties, const CudaOptions& options)
    : multiprocessors_(options.multiprocessors > 0 ? options.multiprocessors
                                                   : properties.multiProcessorCount),
      relays_(options.relays) {
  size_t sharing_blocks = 0;
  size_t totals = 0;
  for (const auto& family : {StreamKernels(), SplitKernels(), PipedKernels(), TiledKernels()}) {
    for (GemmKernel kernel : family) {
      if (kernel.shared_bytes > properties.sharedMemPerBlockOptin) continue;
      if (kernel.tile_blocks > 1 && !RunsHopperCode()) continue;
      if (!options.gemm_kernel.empty() && kernel.name != options.gemm_kernel) continue;
      for (const void* function : kernel.functions) {
        Check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(kernel.shared_bytes)),
              Cat("load the kernel ", kernel.name));
      }
      const size_t fitting = properties.sharedMemPerMultiprocessor /
                             (kernel.shared_bytes + properties.reservedSharedMemPerBlock);
      kernel.blocks_per_multiprocessor =
          std::clamp(static_cast<int>(fitting), 1, kernel.blocks_per_multiprocessor);
      const size_t blocks =
          static_cast<size_t>(multiprocessors_) * kernel.blocks_per_multiprocessor;
      sharing_blocks = std::max(sharing_blocks, blocks);
      totals = std::max(totals, blocks * kernel.tile_rows * kernel.tile_columns);
      kernels_.push_back(kernel);
    }
  }
  if (kernels_.empty())
    throw BadInput("this GPU has no product kernel \"", options.gemm_kernel, '"');
  relay_totals_ = AllocateZeros(totals * sizeof(float));
  relay_flags_ = AllocateZeros(sharing_blocks * sizeof(int));
}

// Plans one tile for each block or cluster. The busiest multiprocessor determines the time.
GemmDispatch::Plan GemmDispatch::PlanWholeTiles(const GemmKernel& kernel,
                                                const Product& product) const {
  const int64_t tiles = Tiles(kernel, product.y);
  const double depth = TileDepth(kernel, product.x.columns) / kernel.tile_blocks;
  const int64_t most = CeilDiv(tiles * kernel.tile_blocks, multiprocessors_);
  const int64_t full_waves = (most - 1) / kernel.blocks_per_multiprocessor;
  return {.kernel = &kernel,
          .relay = {.whole_tiles = static_cast<int>(tiles)},
          .time = WaveTime(kernel, kernel.blocks_per_multiprocessor,
                           static_cast<double>(full_waves) * depth) +
                  WaveTime(kernel, most - (full_waves * kernel.blocks_per_multiprocessor), depth)};
}

// Plans a relay. The sharing_blocks form one wave of blocks, and share one to two waves' worth of
// tiles.
GemmDispatch::Plan GemmDispatch::PlanRelay(const GemmKernel& kernel, const Product& product) const {
  const int64_t tiles = Tiles(kernel, product.y);
  const int64_t rounds = CeilDiv(product.x.columns, kernel.tile_depth);
  const int64_t blocks =
      std::min<int64_t>(tiles / multiprocessors_, kernel.blocks_per_multiprocessor);
  if (!kernel.can_relay || blocks == 0 || rounds < 2) return PlanWholeTiles(kernel, product);
  const int64_t sharing_blocks = blocks * multiprocessors_;
  const int64_t shared = sharing_blocks + (tiles % sharing_blocks);
  const int64_t rounds_each =
      ((tiles - shared) / sharing_blocks * rounds) + CeilDiv(shared * rounds, sharing_blocks);
  const double tiles_each = static_cast<double>(rounds_each) / static_cast<double>(rounds);
  return {.kernel = &kernel,
          .relay = {.whole_tiles = static_cast<int>(tiles - shared),
                    .tiles = static_cast<int>(shared),
                    .sharing_blocks = static_cast<int>(sharing_blocks),
                    .totals = static_cast<float*>(relay_totals_.get()),
                    .is_ready = static_cast<int*>(relay_flags_.get())},
          .time = WaveTime(kernel, blocks,
                           (tiles_each * TileDepth(kernel, product.x.columns)) + kRelayDepth)};
}

GemmDispatch::Plan GemmDispatch::Choose(const Product& product) const {
  std::vector<Plan> plans;
  for (const GemmKernel& kernel : kernels_) {
    if (relays_ != true) plans.push_back(PlanWholeTiles(kernel, product));
    if (relays_ != false) plans.push_back(PlanRelay(kernel, product));
  }
  return std::ranges::min(plans, {}, &Plan::time);
}

void GemmDispatch::Launch(const Product& product, const Queue& queue) const {
  if (product.y.Elements() == 0) return;
  Plan plan = Choose(product);
  // A kernel that overlaps the previous one has its blocks placed unevenly. That slows it down
  // unless it is bound by memory.
  const Queue own{.stream = queue.stream,
                  .overlaps = queue.overlaps && plan.kernel->is_bound_by_memory};
  Product argument = product;
  std::array<void*, 2> arguments = {&argument, &plan.relay};
  LaunchFunction(own, plan.kernel->FunctionFor(product.w.dtype),
                 {.blocks = dim3((plan.relay.whole_tiles * plan.kernel->tile_blocks) +
                                 plan.relay.sharing_blocks),
                  .threads = plan.kernel->threads,
                  .shared_bytes = plan.kernel->shared_bytes,
                  .cluster_blocks = plan.kernel->tile_blocks},
                 arguments.data());
}

}  // namespace reprofarm::cuda
