// Launchers of the kernels that only the C interface needs. device.h describes the operations.
#pragma once

#include "capi/math/elements.h"
#include "kernels/cuda/runtime/launch.h"

namespace reprofarm::capi {

// Defined in elements.cu, rows.cu and matmul.cu.
void LaunchElements(int64_t count, const ElementWork& work, const cuda::Queue& queue);
void LaunchRows(const ReprofarmRows& job, const cuda::Queue& queue);
void LaunchMatmul(const ReprofarmMatmul& job, const cuda::Queue& queue);

// Defined in round.cu. They round the operands of `block` straight from the caller's type.
void LaunchRoundX(Input x, const Matrix& shape, void* rounded, const cuda::Queue& queue);
void LaunchRoundKeys(const ReprofarmAttention& job, const KvCache& cache, const cuda::Queue& queue);

}  // namespace reprofarm::capi
