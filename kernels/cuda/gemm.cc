#include "kernels/cuda/gemm.h"

#include <algorithm>

namespace reprofarm::cuda {
namespace {

int64_t Tiles(const GemmKernel& kernel, const Matrix& y) {
  return CeilDiv(y.rows, kernel.tile_rows) * CeilDiv(y.columns, kernel.tile_columns);
}

// The time of the multiprocessor that gets the most tiles, in arbitrary units.
double EstimateTime(const GemmKernel& kernel, const Product& product, int multiprocessors) {
  const int64_t most = CeilDiv(Tiles(kernel, product.y), multiprocessors);
  const int64_t last_wave = ((most - 1) % kernel.blocks_per_multiprocessor) + 1;
  const double tiles = static_cast<double>(most - last_wave) +
                       std::max(static_cast<double>(last_wave), kernel.speed.fewest_tiles);
  const auto depth = static_cast<double>(RoundUp(product.x.columns, kernel.tile_depth));
  return tiles * kernel.tile_rows * kernel.tile_columns * depth /
         kernel.speed.outputs_per_microsecond;
}

}  // namespace

GemmDispatch::GemmDispatch(const cudaDeviceProp& properties, std::string_view only)
    : multiprocessors_(properties.multiProcessorCount) {
  for (const auto& family : {StreamKernels(), SplitKernels(), TiledKernels()}) {
    for (const GemmKernel& kernel : family) {
      if (kernel.shared_bytes > properties.sharedMemPerBlockOptin) continue;
      if (!only.empty() && kernel.name != only) continue;
      for (const void* function : kernel.functions) {
        Check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(kernel.shared_bytes)),
              Cat("load the kernel ", kernel.name));
      }
      kernels_.push_back(kernel);
    }
  }
  if (kernels_.empty()) throw BadInput("this GPU has no product kernel \"", only, "\"");
}

const GemmKernel& GemmDispatch::Choose(const Product& product) const {
  return *std::ranges::min_element(kernels_, {}, [&](const GemmKernel& kernel) {
    return EstimateTime(kernel, product, multiprocessors_);
  });
}

void GemmDispatch::Launch(const Product& product, const Queue& queue) const {
  if (product.y.Elements() == 0) return;
  const GemmKernel& kernel = Choose(product);
  Product argument = product;
  std::array<void*, 1> arguments = {&argument};
  LaunchFunction(queue, kernel.functions[static_cast<size_t>(product.w.dtype)],
                 {.blocks = dim3(static_cast<unsigned>(Tiles(kernel, product.y))),
                  .threads = kernel.threads,
                  .shared_bytes = kernel.shared_bytes},
                 arguments.data());
}

}  // namespace reprofarm::cuda
