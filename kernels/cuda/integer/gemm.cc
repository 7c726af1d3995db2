#include "kernels/cuda/integer/gemm.h"

#include <algorithm>

#include "kernels/cuda/runtime/discovery.h"

namespace reprofarm::cuda {
namespace {

constexpr int kMostUsefulSplits = 8;

int64_t RowTiles(const IntegerKernel& kernel, const Matrix& y) {
  return CeilDiv(y.rows, int64_t{kernel.groups} * kAtomRows);
}

int64_t ColumnTiles(const IntegerKernel& kernel, const Matrix& y) {
  return CeilDiv(y.columns, int64_t{kernel.halves} * kHalfColumns);
}

// The fewest parts of K that keep the 32-bit accumulators from overflowing.
int FewestSplits(int64_t k) {
  return std::max(1, static_cast<int>(CeilDiv(k, int64_t{kMaxStagesInAccumulator} * kStageDepth)));
}

int PartSize(int64_t m) {
  return static_cast<int>(std::min<int64_t>(CeilDiv(m, kAtomRows), kMaxTileGroups)) * kAtomRows *
         kIntegerPanel;
}

// The bandwidth that a kernel can expect of the selected GPU's memory, in bytes a microsecond.
double ReadingRate(const cudaDeviceProp& properties) {
  constexpr double kShareOfPeak = 0.895;
  constexpr double kLeast = 1e5;  // A virtual GPU may not report its memory clock.
  int device = 0;
  int kilohertz = 0;
  Check(cudaGetDevice(&device), "find the selected GPU");
  Check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, device),
        "read the memory's clock");
  const double bytes_per_cycle = 2 * properties.memoryBusWidth / 8.0;
  return std::max(kLeast, kShareOfPeak * bytes_per_cycle * kilohertz / 1000);
}

}  // namespace

IntegerDispatch::IntegerDispatch(const cudaDeviceProp& properties, const CudaOptions& options)
    : multiprocessors_(options.multiprocessors > 0 ? options.multiprocessors
                                                   : properties.multiProcessorCount),
      forced_splits_(options.integer_splits),
      can_overlap_(RunsHopperCode()),
      bytes_per_microsecond_(ReadingRate(properties)),
      kernels_(WgmmaKernels()),
      arrivals_(AllocateZeros(sizeof(int) * multiprocessors_ * 2 * kHalfWarps)) {
  std::ranges::move(MmaKernels(), std::back_inserter(kernels_));
  std::erase_if(kernels_, [&](const IntegerKernel& kernel) {
    return kernel.shared_bytes > properties.sharedMemPerBlockOptin ||
           !kernel.name.starts_with(options.integer_kernel);
  });
  if (kernels_.empty()) throw BadInput("this GPU has no kernel \"", options.integer_kernel, '"');
  for (const IntegerKernel& kernel : kernels_) {
    AllowSharedBytes(reinterpret_cast<const void*>(kernel.function), kernel.shared_bytes);
  }
}

int IntegerDispatch::Parts(int64_t k) const { return std::max(multiprocessors_, FewestSplits(k)); }

int64_t IntegerDispatch::ScratchBytes(int64_t m, int64_t k) const {
  return ActivationDigits::Bytes(m, k) + (int64_t{sizeof(int64_t)} * Parts(k) * PartSize(m));
}

// The constants are fitted to gemm_kernels_bench on an H100.
double IntegerDispatch::Estimate(const IntegerKernel& kernel, const Product& product,
                                 int splits) const {
  constexpr double kHalfPanelCost = 1.06;  // Memory is read in shorter runs.
  constexpr double kCombiningTime = 1.5;
  // These two times are for each group of rows and each half panel of a tile.
  constexpr double kFinishingTime = 0.1;
  constexpr double kPartTime = 0.2;
  // This share of the shorter of computing and reading does not overlap with the longer.
  constexpr double kExposedShare = 0.05;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int64_t tiles = RowTiles(kernel, product.y) * ColumnTiles(kernel, product.y);
  const int64_t whole_waves = tiles / multiprocessors_;
  const double waves = real(whole_waves) + (tiles % multiprocessors_ == 0 ? 0 : 1.0 / splits);
  const double computing =
      (waves * real(CeilDiv(product.x.columns, kStageDepth)) * kernel.stage_time) +
      (real(CeilDiv(tiles, multiprocessors_)) * kFinishingTime * kernel.groups * kernel.halves);
  const double reading = real(product.w.StoredBytes()) / bytes_per_microsecond_ *
                         (kernel.halves == 1 ? kHalfPanelCost : 1);
  const int64_t groups = std::min<int64_t>(kernel.groups, CeilDiv(product.y.rows, kAtomRows));
  const double combining = kCombiningTime + (kPartTime * splits * real(groups * kernel.halves));
  return std::max(computing, reading) + (kExposedShare * std::min(computing, reading)) +
         (splits > 1 ? combining : 0);
}

IntegerDispatch::Plan IntegerDispatch::Choose(const Product& product) const {
  std::vector<Plan> plans;
  for (const IntegerKernel& kernel : kernels_) {
    const int64_t rest =
        RowTiles(kernel, product.y) * ColumnTiles(kernel, product.y) % multiprocessors_;
    const int most = rest == 0 ? 1 : multiprocessors_ / static_cast<int>(rest);
    for (int splits = 1; splits <= std::min(most, kMostUsefulSplits); ++splits) {
      if (forced_splits_ > 0 && splits != std::min(most, forced_splits_)) continue;
      plans.push_back({&kernel, splits, Estimate(kernel, product, splits)});
    }
  }
  return std::ranges::min(plans, {}, &Plan::time);
}

void IntegerDispatch::Launch(const Product& product, void* scratch, const Queue& queue) const {
  const Matrix& x = product.x;
  if (x.rows == 0) return;
  const Plan plan = Choose(product);
  const IntegerKernel& kernel = *plan.kernel;
  IntegerJob job{.product = product,
                 .w = WeightDigits(product.w),
                 .x = ActivationDigits(scratch, x),
                 .row_tiles = static_cast<int>(RowTiles(kernel, product.y)),
                 .column_tiles = static_cast<int>(ColumnTiles(kernel, product.y)),
                 .splits = std::max(plan.splits, FewestSplits(x.columns)),
                 .parts = reinterpret_cast<int64_t*>(static_cast<std::byte*>(scratch) +
                                                     ActivationDigits::Bytes(x.rows, x.columns)),
                 .part_size = PartSize(x.rows),
                 .arrivals = static_cast<int*>(arrivals_.get())};
  SliceActivations(job, queue);

  // Slicing writes no weights, so the product may start to read them while it runs.
  const Queue early{.stream = queue.stream, .overlaps = can_overlap_};
  const int tiles = job.row_tiles * job.column_tiles;
  if (FewestSplits(x.columns) == 1) job.whole_tiles = tiles - (tiles % multiprocessors_);
  // One launch is enough, unless K is so large that every tile must be split.
  while (job.first_tile < tiles) {
    const int split_tiles =
        std::min(tiles - job.first_tile - job.whole_tiles, Parts(x.columns) / job.splits);
    job.items = job.whole_tiles + (split_tiles * job.splits);
    const dim3 blocks(std::min(job.items, multiprocessors_));
    cuda::Launch(early, kernel.function, {blocks, kernel.threads, kernel.shared_bytes}, job);
    job.first_tile += job.whole_tiles + split_tiles;
  }
}

}  // namespace reprofarm::cuda
