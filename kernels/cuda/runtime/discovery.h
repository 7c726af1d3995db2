// Finding a GPU and describing it.
#pragma once

#include <string_view>

#include "kernels/backend.h"
#include "kernels/cuda/runtime/runtime.h"

namespace reprofarm::cuda {

// Makes "cuda:N" or the GPU with this UUID the calling thread's device.
cudaDeviceProp SelectGpu(std::string_view device);

// The architecture that the code on the selected GPU was compiled for: 80 for sm_80.
int CompiledCapability();
// Whether that is sm_90 or later. Only such code has clusters, and lets kernels overlap.
bool RunsHopperCode();
// Whether it runs code for sm_90a. This is defined in integer/wgmma.cu.
bool RunsWgmma();

// Whether the kernels of a graph may overlap on the selected GPU. A driver can record that in a
// graph only from CUDA 12.3.
bool GraphsMayOverlapKernels();

// The bytes that can still be allocated on the selected GPU.
int64_t FreeBytes();

// Describes the selected GPU.
DeviceInfo DescribeGpu(const cudaDeviceProp& properties);

}  // namespace reprofarm::cuda
