#include "kernels/cuda/integer.h"

#include <algorithm>

#include "kernels/cuda/discovery.h"

namespace reprofarm::cuda {
namespace {

// A shorter part of K would cost more to add up than it saves.
constexpr int kFewestStagesInSplit = 8;

}  // namespace

IntegerDispatch::IntegerDispatch(const cudaDeviceProp& properties, const CudaOptions& options)
    : multiprocessors_(options.multiprocessors > 0 ? options.multiprocessors
                                                   : properties.multiProcessorCount),
      forced_splits_(options.integer_splits),
      can_overlap_(RunsHopperCode()),
      kernels_(WgmmaKernels()),
      shared_sums_(AllocateZeros(sizeof(uint64_t) * multiprocessors_ * kMaxTileGroups * kAtomRows *
                                 kTileColumns)),
      arrivals_(AllocateZeros(sizeof(int) * multiprocessors_ * kTileWarps)) {
  std::ranges::move(MmaKernels(), std::back_inserter(kernels_));
  std::erase_if(kernels_, [&](const IntegerKernel& kernel) {
    return kernel.shared_bytes > properties.sharedMemPerBlockOptin ||
           !kernel.name.starts_with(options.integer_kernel);
  });
  if (kernels_.empty()) throw BadInput("this GPU has no kernel \"", options.integer_kernel, '"');
  for (const IntegerKernel& kernel : kernels_) {
    Check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel.function),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(kernel.shared_bytes)),
          "give a kernel its shared memory");
  }
}

// The first whose tile holds all rows, or else the first of the largest.
const IntegerKernel& IntegerDispatch::Choose(int64_t m) const {
  return *std::ranges::max_element(kernels_, {}, [m](const IntegerKernel& kernel) {
    return std::min<int64_t>(m, int64_t{kernel.groups} * kAtomRows);
  });
}

void IntegerDispatch::Launch(const Product& product, void* scratch, const Queue& queue) const {
  if (product.y.rows == 0) return;
  const IntegerKernel& kernel = Choose(product.y.rows);
  IntegerJob job{.product = product,
                 .w = WeightDigits(product.w),
                 .x = ActivationDigits(scratch, product.x),
                 .column_tiles = static_cast<int>(CeilDiv(product.y.columns, kTileColumns)),
                 .shared_sums = static_cast<uint64_t*>(shared_sums_.get()),
                 .arrivals = static_cast<int*>(arrivals_.get())};
  job.row_tiles = static_cast<int>(CeilDiv(job.x.groups, kernel.groups));
  SliceActivations(job, queue);

  // Slicing writes no weights, so the product may always start to read them meanwhile.
  const Queue early{.stream = queue.stream, .overlaps = can_overlap_};
  const int tiles = job.row_tiles * job.column_tiles;
  const auto stages = static_cast<int>(job.w.stages);
  if (stages > kMaxStagesInAccumulator) {
    job.splits = static_cast<int>(CeilDiv(stages, kMaxStagesInAccumulator));
    for (; job.first_tile < tiles; job.first_tile += multiprocessors_) {
      LaunchTiles(kernel, job, std::min(multiprocessors_, tiles - job.first_tile), early);
    }
  } else if (tiles > 0) {
    job.whole_tiles = tiles - (tiles % multiprocessors_);
    LaunchTiles(kernel, job, tiles % multiprocessors_, early);
  }
}

// The split tiles are cut into as many parts as there are multiprocessors for.
void IntegerDispatch::LaunchTiles(const IntegerKernel& kernel, IntegerJob job, int split_tiles,
                                  const Queue& queue) const {
  const int useful = std::min(multiprocessors_ / std::max(split_tiles, 1),
                              static_cast<int>(job.w.stages) / kFewestStagesInSplit);
  job.splits = std::max(job.splits, forced_splits_ > 0 ? forced_splits_ : useful);
  job.items = job.whole_tiles + (split_tiles * job.splits);
  const Grid grid{.blocks = dim3(std::min(job.items, multiprocessors_)),
                  .threads = kernel.threads,
                  .shared_bytes = kernel.shared_bytes};
  cuda::Launch(queue, kernel.function, grid, job);
}

}  // namespace reprofarm::cuda
