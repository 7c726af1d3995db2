// Writes and checks the patterns of a memory sweep. A thread takes two words at a time.
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/screens/screens.h"

namespace reprofarm::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerSm = 8;

template <typename Visit>
__device__ __forceinline__ void ForEachPair(const PatternRun& run, Visit visit) {
  WaitForPreviousKernel();
#pragma unroll 4
  for (int64_t i = 2 * (int64_t{blockIdx.x} * kThreads + threadIdx.x); i < run.count;
       i += int64_t{2} * gridDim.x * kThreads) {
    visit(i, reinterpret_cast<ulonglong2*>(run.words + i));
  }
}

__device__ __forceinline__ uint64_t AddTo(uint64_t& counter, uint64_t amount) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(&counter), amount);
}

__global__ void __launch_bounds__(kThreads) WritePairs(PatternRun run) {
  ForEachPair(run,
              [&](int64_t i, ulonglong2* pair) { *pair = {run.Expected(i), run.Expected(i + 1)}; });
}

__global__ void __launch_bounds__(kThreads)
    CheckPairs(PatternRun run, PatternTally* tally, WrongWord* kept) {
  uint64_t checked = 0;
  const auto check = [&](int64_t i, uint64_t word) {
    ++checked;
    const uint64_t wrong_bits = word ^ run.Expected(i);
    if (wrong_bits == 0) return;
    const uint64_t earlier = AddTo(tally->wrong, 1);
    if (earlier < PatternTally::kMostKept) kept[earlier] = {run.first + i, wrong_bits};
  };
  ForEachPair(run, [&](int64_t i, const ulonglong2* pair) {
    const ulonglong2 words = *pair;
    check(i, words.x);
    check(i + 1, words.y);
  });
  for (int distance = 16; distance > 0; distance /= 2)
    checked += __shfl_down_sync(~0U, checked, distance);
  if (threadIdx.x % 32 == 0) AddTo(tally->checked, checked);
}

}  // namespace

void CudaScreens::WritePattern(const PatternRun& run) {
  cuda::Launch(queue_, WritePairs, {dim3(multiprocessors_ * kBlocksPerSm), kThreads}, run);
}

void CudaScreens::CheckPattern(const PatternRun& run, PatternTally* tally) {
  cuda::Launch(queue_, CheckPairs, {dim3(multiprocessors_ * kBlocksPerSm), kThreads}, run, tally,
               tally->kept.data());
}

}  // namespace reprofarm::cuda
