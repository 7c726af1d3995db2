// The kernel of all ElementWork.
#include "capi/cuda/launchers.h"

namespace reprofarm::capi {
namespace {

constexpr int kThreads = 256;
// A thread reads this many elements before it writes any, so that their loads overlap.
constexpr int kHeld = 8;

template <typename Work>
__global__ void __launch_bounds__(kThreads)
    MakeElements(int64_t count, const __grid_constant__ Work work) {
  const int64_t first = int64_t{blockIdx.x} * kThreads * kHeld + threadIdx.x;
  float values[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) values[i] = work.Read(min(first + i * kThreads, count - 1));
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (first + i * kThreads < count) work.Write(first + i * kThreads, values[i]);
  }
}

}  // namespace

void LaunchElements(int64_t count, const ElementWork& work, const cuda::Queue& queue) {
  if (count == 0) return;
  std::visit(
      [&]<typename Work>(const Work& own) {
        cuda::Launch(queue, MakeElements<Work>, {dim3(CeilDiv(count, kThreads * kHeld)), kThreads},
                     count, own);
      },
      work);
}

}  // namespace reprofarm::capi
