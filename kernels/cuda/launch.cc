#include "kernels/cuda/launch.h"

namespace reprofarm::cuda {

void LaunchFunction(const Queue& queue, const void* function, const Grid& grid, void** arguments) {
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = grid.blocks,
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = grid.shared_bytes,
                                  .stream = queue.stream,
                                  .attrs = &overlap,
                                  .numAttrs = queue.overlaps ? 1U : 0U};
  Check(cudaLaunchKernelExC(&config, function, arguments), "launch a kernel");
}

}  // namespace reprofarm::cuda
