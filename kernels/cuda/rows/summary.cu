// Fingerprints and argmax. Both reduce a row to a 64-bit integer with an operation whose order does
// not matter, so each warp reduces a piece of a row, and integer atomics combine the pieces.
#include "kernels/cuda/integer/layout.h"
#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"
#include "kernels/math/fingerprint.h"

namespace reprofarm::cuda {
namespace {

using Word = unsigned long long;  // The type that CUDA's 64-bit atomics take.

constexpr int kWarps = 8;
constexpr int64_t kPiece = 512;

struct Fingerprint {
  __device__ static Word Term(int64_t column, float value) {
    return FingerprintTerm(column, value);
  }
  __device__ static Word Combine(Word a, Word b) { return a + b; }
  __device__ static void Publish(Word* result, Word value) { atomicAdd(result, value); }
};

// The largest key belongs to the largest value, and among equals to the lowest index. A non-finite
// value has a key above all others, whose low bits are the complement of kNonFiniteRow.
struct Argmax {
  __device__ static Word Term(int64_t column, float value) {
    if (!IsFinite(value)) return Word{0xFFFFFFFF} << 32;
    return OrderKey(value, column);
  }
  __device__ static Word Combine(Word a, Word b) { return max(a, b); }
  __device__ static void Publish(Word* result, Word value) { atomicMax(result, value); }
};

template <typename Summary, typename Source>
__global__ void SummarizePieces(Source tensor, Word* results) {
  WaitForPreviousKernel();
  const int64_t warp = int64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize;
  const int64_t row = warp % tensor.rows;
  const int64_t begin = warp / tensor.rows * kPiece;
  const int64_t end = min(begin + kPiece, tensor.columns);
  Word summary = 0;
#pragma unroll 4
  for (int64_t i = begin + threadIdx.x % kWarpSize; i < end; i += kWarpSize) {
    summary = Summary::Combine(summary, Summary::Term(i, tensor.Load(row, i)));
  }
  summary = WarpReduce(summary, Summary::Combine);
  if (threadIdx.x % kWarpSize == 0) Summary::Publish(&results[row], summary);
}

template <typename Summary, typename Source>
void Summarize(const Source& tensor, uint64_t* results, const Queue& queue) {
  const int64_t warps = tensor.rows * CeilDiv(tensor.columns, kPiece);
  if (warps == 0) return;
  Launch(queue, SummarizePieces<Summary, Source>,
         {dim3(CeilDiv(warps, kWarps)), kWarps * kWarpSize}, tensor,
         reinterpret_cast<Word*>(results));
}

}  // namespace

void FingerprintRows(const Tensor& tensor, uint64_t* sums, const Queue& queue) {
  if (tensor.dtype != DType::kFixed16) return Summarize<Fingerprint>(tensor, sums, queue);
  Summarize<Fingerprint>(RoundedWeights(tensor), sums, queue);
}

void ArgmaxKeys(const Matrix& logits, uint64_t* keys, const Queue& queue) {
  Summarize<Argmax>(logits.AsTensor(), keys, queue);
}

}  // namespace reprofarm::cuda
