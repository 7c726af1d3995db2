// Runs a function once for each element of a matrix.
#pragma once

#include <algorithm>

#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/runtime/launch.h"
#include "kernels/math/scalar.h"

namespace reprofarm::cuda {

inline constexpr int kElementThreads = 256;
inline constexpr int64_t kMaxGridRows = 65535;

template <typename Visit>
__global__ void VisitElements(int64_t rows, int64_t columns, Visit visit) {
  WaitForPreviousKernel();
  const int64_t column = int64_t{blockIdx.x} * kElementThreads + threadIdx.x;
  if (column >= columns) return;
  for (int64_t row = blockIdx.y; row < rows; row += gridDim.y) visit(row, column);
}

template <typename Visit>
void ForEachElement(int64_t rows, int64_t columns, const Queue& queue, Visit visit) {
  if (rows == 0 || columns == 0) return;
  const dim3 blocks(CeilDiv(columns, kElementThreads), std::min(rows, kMaxGridRows));
  Launch(queue, VisitElements<Visit>, {blocks, kElementThreads}, rows, columns, visit);
}

}  // namespace reprofarm::cuda
