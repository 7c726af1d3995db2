#include "kernels/cuda/runtime/launch.h"

namespace reprofarm::cuda {

void LaunchFunction(const Queue& queue, const void* function, const Grid& grid, void** arguments) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (queue.overlaps) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster_blocks > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(grid.cluster_blocks), 1, 1};
  }
  const cudaLaunchConfig_t config{.gridDim = grid.blocks,
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = queue.stream,
                                  .attrs = attributes.data(),
                                  .numAttrs = count};
  Check(cudaLaunchKernelExC(&config, function, arguments), "launch a kernel");
}

}  // namespace reprofarm::cuda
