// Chooses each token's experts, and adds up their outputs.
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

static_assert(kRoutingLanes == kWarpSize);

// A block takes a token, and a thread finds the rank of one expert by counting the better ones.
__global__ void __launch_bounds__(kMaxExperts) RouteTokens(const Routing routing) {
  __shared__ float logits[kMaxExperts];
  __shared__ float terms[kMaxExperts];
  __shared__ float top;
  const int expert = threadIdx.x;
  const int candidates = routing.Candidates();
  AllowNextKernel();
  WaitForPreviousKernel();
  const float own = expert < routing.logits.columns ? routing.logits.Row(blockIdx.x)[expert] : 0.0F;
  logits[expert] = own;
  const bool is_sound = __syncthreads_and(IsFinite(own));

  int rank = 0;
#pragma unroll 8
  for (int other = 0; other < candidates; ++other)
    rank += logits[other] > own || (logits[other] == own && other < expert);
  if (!is_sound || expert >= candidates) rank = expert;
  const float logit = is_sound ? own : FloatFromBits(kCanonicalNanBits);
  if (rank == 0) top = logit;
  __syncthreads();

  const bool is_chosen = rank < routing.Chosen();
  const float term = is_chosen || !routing.renormalizes ? Exp(logit - top) : 0.0F;
  terms[expert] = term;
  __syncthreads();
  float total = 0.0F;
  for (int other = expert % kWarpSize; other < candidates; other += kWarpSize)
    total += terms[other];
  total = WarpSum(total);

  if (is_chosen) routing.Store(blockIdx.x, rank, expert, term / total);
  if (routing.has_shared_expert && expert == candidates)
    routing.Store(blockIdx.x, routing.Chosen(), expert, Sigmoid(logit));
}

constexpr int kSumThreads = 128;

// The grid is (token, group of columns). A thread loads several choices before it adds any.
__global__ void __launch_bounds__(kSumThreads) AddUpChoices(const ExpertSum job) {
  constexpr int kBatch = 8;
  const int choices = static_cast<int>(job.choices.PerToken());
  const int64_t column = blockIdx.y * kSumThreads + threadIdx.x;
  AllowNextKernel();
  WaitForPreviousKernel();
  if (column >= job.out.columns) return;
  float result = job.adds ? job.out.Row(blockIdx.x)[column] : 0.0F;
  float sum = 0.0F;
  for (int first = 0; first < choices; first += kBatch) {
    float2 terms[kBatch];
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      const int j = min(first + b, choices - 1);
      terms[b] = {job.y.Row(blockIdx.x)[j * job.out.columns + column],
                  job.choices.Weight(int64_t{blockIdx.x} * choices + j)};
    }
#pragma unroll
    for (int b = 0; b < kBatch; ++b)
      sum = first + b < choices ? Fma(terms[b].x, terms[b].y, sum) : sum;
  }
  job.Store(sum, result);
  job.out.Row(blockIdx.x)[column] = result;
}

}  // namespace

void Route(const Routing& routing, const Queue& queue) {
  const auto threads = static_cast<int>(RoundUp(routing.logits.columns, kWarpSize));
  Launch(queue, RouteTokens, {dim3(routing.logits.rows), threads}, routing);
}

void SumExperts(const ExpertSum& sum, const Queue& queue) {
  Launch(queue, AddUpChoices,
         {dim3(sum.out.rows, CeilDiv(sum.out.columns, kSumThreads)), kSumThreads}, sum);
}

}  // namespace reprofarm::cuda
