// A gated delta layer. The columns of a state are independent, so a few lanes take each column
// through all of a sequence's rows, with the column in their registers.
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/rows/elements.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kColumns = 16;
constexpr int kThreads = kColumns * kDeltaLanes;
constexpr int kLaneRuns = kMaxDeltaKeySize / kDeltaRun / kDeltaLanes;
constexpr int kStagedRows = 32;
static_assert(kMaxDeltaKeySize <= kThreads && kStagedRows <= kThreads);

// What a block needs of its next rows.
struct alignas(16) StagedRows {
  float keys[kStagedRows][kMaxDeltaKeySize];
  float queries[kStagedRows][kMaxDeltaKeySize];
  float values[kStagedRows][kColumns];
  float decays[kStagedRows];
  float strengths[kStagedRows];

  __device__ void Load(const DeltaRule& rule, int head, int first_column, int first_row, int rows) {
    const int i = threadIdx.x;
    const bool has_key = i < rule.heads.key_size;
    const bool has_value = i < kColumns && first_column + i < rule.heads.value_size;
    const float* key = rule.Key(first_row, head) + i;
    const float* query = rule.Query(first_row, head) + i;
    const float* value = rule.Value(first_row, head) + first_column + i;
    for (int row = 0; row < rows; ++row) {
      const int64_t offset = row * rule.qkv.columns;
      if (has_key) StartCopy<sizeof(float)>(&keys[row][i], key + offset);
      if (has_key) StartCopy<sizeof(float)>(&queries[row][i], query + offset);
      if (has_value) StartCopy<sizeof(float)>(&values[row][i], value + offset);
    }
    EndCopyGroup();
    if (i < rows) {
      decays[i] = rule.Decay(first_row + i, head);
      strengths[i] = rule.Strength(first_row + i, head);
    }
    AwaitCopyGroups<0>();
  }
};

// One lane's runs of a column of the state.
struct LaneState {
  // Calls `visit` with each element and its index in the column, in ascending order.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(Visit visit) {
#pragma unroll
    for (int run = 0; run < kLaneRuns; ++run) {
      const int first = (run * kDeltaLanes + threadIdx.x % kDeltaLanes) * kDeltaRun;
      if (first >= size) break;
#pragma unroll
      for (int i = 0; i < kDeltaRun; ++i) visit(elements[run][i], first + i);
    }
  }

  // Takes the column through a staged row, and returns its dot product with the query.
  __device__ __forceinline__ float Step(const StagedRows& staged, int row) {
    const float decay = staged.decays[row];
    float seen = 0.0F;
    ForEach([&](float& element, int d) {
      element *= decay;
      seen = Fma(element, staged.keys[row][d], seen);
    });
    const float value = staged.values[row][threadIdx.x / kDeltaLanes];
    const float change = (value - WarpSum<kDeltaLanes>(seen)) * staged.strengths[row];
    float output = 0.0F;
    ForEach([&](float& element, int d) {
      element = Fma(staged.keys[row][d], change, element);
      output = Fma(element, staged.queries[row][d], output);
    });
    return WarpSum<kDeltaLanes>(output);
  }

  int size;
  float elements[kLaneRuns][kDeltaRun];
};

// The grid is (sequence, value head, group of kColumns columns).
__global__ void __launch_bounds__(kThreads)
    FollowDeltaRule(const __grid_constant__ DeltaRule rule) {
  __shared__ StagedRows staged;
  const int head = blockIdx.y;
  const int first_row = rule.first_rows[blockIdx.x];
  const StatePlace place = rule.places[first_row];
  const int width = static_cast<int>(rule.heads.value_size);
  const int column = blockIdx.z * kColumns + threadIdx.x / kDeltaLanes;
  float* stored = rule.State(place, head) + column;
  const bool exists = column < width;
  const float scale = rule.OutputScale();
  WaitForPreviousKernel();

  LaneState state{.size = static_cast<int>(rule.heads.key_size)};
  if (exists && place.position > 0)
    state.ForEach([&](float& element, int d) { element = stored[d * width]; });
  for (int done = 0; done <= place.later; done += kStagedRows) {
    const int rows = min(kStagedRows, place.later + 1 - done);
    __syncthreads();
    staged.Load(rule, head, blockIdx.z * kColumns, first_row + done, rows);
    __syncthreads();
    for (int row = 0; row < rows; ++row) {
      const float output = Canonical(state.Step(staged, row) * scale);
      if (exists && threadIdx.x % kDeltaLanes == 0)
        rule.Output(first_row + done + row, head)[column] = output;
    }
  }
  if (exists) state.ForEach([&](float& element, int d) { stored[d * width] = element; });
}

}  // namespace

void Convolve(const Convolution& convolution, const Queue& queue) {
  const Matrix& x = convolution.x;
  ForEachElement(x.rows, x.columns, queue,
                 [convolution] __device__(int64_t row, int64_t i) { convolution.Compute(row, i); });
  ForEachElement(x.rows, x.columns, queue, [convolution] __device__(int64_t row, int64_t i) {
    if (convolution.Remembers(row))
      convolution.Remembered(convolution.places[row], 0)[i] = convolution.x.Row(row)[i];
  });
}

void ApplyDeltaRule(const DeltaRule& rule, const Queue& queue) {
  const dim3 blocks(rule.sequences, rule.heads.values, CeilDiv(rule.heads.value_size, kColumns));
  Launch(queue, FollowDeltaRule, {blocks, kThreads}, rule);
}

}  // namespace reprofarm::cuda
