// Sampling and log-probabilities. Both start from each row's argmax. The filters take one block for
// each row; the draw and the sum of weights take a warp for each piece of a row. Only integers are
// summed and compared across threads, so no order matters.
#include <algorithm>

#include "kernels/cuda/ptx/basic.cuh"
#include "kernels/cuda/ptx/warp.cuh"
#include "kernels/cuda/runtime/ops.h"
#include "kernels/device_operations.h"

namespace reprofarm::cuda {
namespace {

constexpr int kPieceWarps = 8;
constexpr int kPiece = 512;

constexpr int kFilterThreads = 1024;
constexpr int kFilterWarps = kFilterThreads / kWarpSize;
constexpr int kBinsPerThread = KeyRange::kBins / kFilterThreads;
constexpr int kLoadsInFlight = 8;

// The parts of the scratch memory, which starts as zeros. Each has one element for each row.
struct Scratch {
  Scratch(uint64_t* words, int64_t rows)
      : results(words), tops(words + rows), middles(words + 2 * rows), inputs(words + 3 * rows) {}

  uint64_t* results;
  uint64_t* tops;     // From ArgmaxKeys.
  uint64_t* middles;  // The lowest order key that is kept, or the sum of the weights.
  void* inputs;       // Draws, or tokens.
};
static_assert((3 * sizeof(uint64_t)) + sizeof(Draw) <= kSamplingWords * sizeof(uint64_t));

struct Histogram {
  // Shared memory has a native atomic addition for 32 bits only, so a weight has two halves.
  __device__ void AddWeight(int bin, uint64_t weight) {
    const auto low = static_cast<uint32_t>(weight);
    auto high = static_cast<uint32_t>(weight >> 32);
    if (low != 0 && atomicAdd(&low_weights[bin], low) > ~low) ++high;
    if (high != 0) atomicAdd(&high_weights[bin], high);
  }
  template <bool kIsTopK>
  __device__ uint64_t Amount(int bin) const {
    return kIsTopK ? counts[bin] : uint64_t{high_weights[bin]} << 32 | low_weights[bin];
  }

  uint32_t counts[KeyRange::kBins];
  uint32_t low_weights[KeyRange::kBins];
  uint32_t high_weights[KeyRange::kBins];
  uint64_t warp_totals[kFilterWarps];
  uint32_t lowest_rank;
  // The bin that holds the cut, its tokens, and the amount that is still wanted from it.
  int cut_bin;
  uint32_t cut_count;
  uint64_t cut_wanted;
};

// One row, as the block that filters it sees it.
struct FilteredRow {
  // Calls `visit` with each of this thread's logits and its order key.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) const {
    for (int first = threadIdx.x; first < tokens; first += kLoadsInFlight * kFilterThreads) {
      float values[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int token = first + i * kFilterThreads;
        values[i] = token < tokens ? logits[token] : 0.0F;
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int token = first + i * kFilterThreads;
        if (token < tokens) visit(values[i], OrderKey(values[i], token));
      }
    }
  }

  const float* logits;
  int tokens;
  float top;
  Draw draw;
};

struct PartialSums {
  uint64_t before;  // The sum over the threads with lower indices.
  uint64_t total;
};

// Every thread of the block calls this. A barrier must come before the next call.
__device__ PartialSums SumOverBlock(uint64_t value, uint64_t* warp_totals) {
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  uint64_t up_to_here = value;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const uint64_t lower = __shfl_up_sync(kAllLanes, up_to_here, distance);
    if (lane >= distance) up_to_here += lower;
  }
  if (lane == kWarpSize - 1) warp_totals[warp] = up_to_here;
  __syncthreads();
  static_assert(kFilterWarps == kWarpSize);
  const uint64_t of_warp = warp_totals[lane];
  const uint64_t earlier_warps = WarpSum(lane < warp ? of_warp : uint64_t{0});
  return {earlier_warps + up_to_here - value, WarpSum(of_warp)};
}

// Returns the order key below which top-k, or else top-p, drops the tokens of `range`. Every thread
// of the block calls this, and all hold the same `range` and `wanted` throughout.
template <bool kIsTopK>
__device__ uint64_t FindCut(const FilteredRow& row, KeyRange range, Histogram& histogram) {
  const int first_bin = threadIdx.x * kBinsPerThread;
  uint64_t wanted = kIsTopK ? row.draw.top_k : 0;  // Top-p learns it from the first round's total.
  while (true) {
    for (int bin = first_bin; bin < first_bin + kBinsPerThread; ++bin) {
      histogram.counts[bin] = histogram.low_weights[bin] = histogram.high_weights[bin] = 0;
    }
    __syncthreads();
    // Only a faulty device finds no cut. It then ends the search, and does not hang.
    if (threadIdx.x == 0) histogram.cut_bin = histogram.cut_count = 0;
    row.ForEach([&](float logit, uint64_t key) {
      if (!range.Holds(key)) return;
      const int bin = range.BinOf(key);
      atomicAdd(&histogram.counts[bin], 1U);
      if constexpr (!kIsTopK) {
        histogram.AddWeight(bin, WeightOfOdds(Odds(logit, row.top, row.draw.temperature)));
      }
    });
    __syncthreads();

    uint64_t own = 0;
    for (int bin = first_bin; bin < first_bin + kBinsPerThread; ++bin) {
      own += histogram.Amount<kIsTopK>(bin);
    }
    const PartialSums sums = SumOverBlock(own, histogram.warp_totals);
    if (wanted == 0) wanted = WeightToKeep(sums.total, row.draw.top_p);
    uint64_t before = sums.before;
    for (int bin = first_bin; bin < first_bin + kBinsPerThread; ++bin) {
      const uint64_t amount = histogram.Amount<kIsTopK>(bin);
      if (before < wanted && wanted <= before + amount) {
        histogram.cut_bin = bin;
        histogram.cut_count = histogram.counts[bin];
        histogram.cut_wanted = wanted - before;
      }
      before += amount;
    }
    __syncthreads();

    // The next write to these three comes after the barrier that follows the zeroing.
    range = range.Bin(histogram.cut_bin);
    if (histogram.cut_count <= 1 || range.HasOneKey()) return range.low();
    wanted = histogram.cut_wanted;
  }
}

// Returns an order key that no token of the row is below. Starting the search there spreads the
// tokens over more bins, so that fewer atomic additions collide.
__device__ uint64_t LowestKey(const FilteredRow& row, Histogram& histogram) {
  uint32_t rank = 0xFFFFFFFF;
  if (threadIdx.x == 0) histogram.lowest_rank = rank;
  __syncthreads();
  row.ForEach([&](float, uint64_t key) { rank = min(rank, static_cast<uint32_t>(key >> 32)); });
  rank = ~WarpMax(~rank);
  if (threadIdx.x % kWarpSize == 0) atomicMin(&histogram.lowest_rank, rank);
  __syncthreads();
  return uint64_t{histogram.lowest_rank} << 32;
}

// A block finds the lowest order key that its row's filters keep.
__global__ void __launch_bounds__(kFilterThreads) FilterRows(Matrix logits, Scratch scratch) {
  __shared__ Histogram histogram;
  WaitForPreviousKernel();
  const int64_t index = blockIdx.x;
  const uint64_t highest = scratch.tops[index];
  const Draw draw = static_cast<const Draw*>(scratch.inputs)[index];
  const bool has_top_k = draw.HasTopK(logits.columns);
  if (TokenOfKey(highest) == kNonFiniteRow || !(has_top_k || draw.HasTopP())) return;
  const FilteredRow row{logits.Row(index), static_cast<int>(logits.columns),
                        logits.Row(index)[TokenOfKey(highest)], draw};
  uint64_t cut = LowestKey(row, histogram);
  if (has_top_k) cut = FindCut<true>(row, {cut, highest}, histogram);
  if (draw.HasTopP()) cut = FindCut<false>(row, {cut, highest}, histogram);
  if (threadIdx.x == 0) scratch.middles[index] = cut;
}

// The piece of a row that this warp takes. It is empty for the spare warps of the last block, and
// in a row that is not finite.
struct Piece {
  __device__ Piece(const Matrix& matrix, const Scratch& scratch) {
    const int64_t warp = int64_t{blockIdx.x} * kPieceWarps + threadIdx.x / kWarpSize;
    const int64_t begin = warp / matrix.rows * kPiece;
    row = warp % matrix.rows;
    logits = matrix.Row(row);
    first = begin + threadIdx.x % kWarpSize;
    const int32_t top_token = TokenOfKey(scratch.tops[row]);
    if (top_token == kNonFiniteRow) return;
    top = logits[top_token];
    end = min(begin + kPiece, matrix.columns);
  }

  int64_t row;
  const float* logits;
  float top = 0;
  int64_t first;  // This lane's first token.
  int64_t end = 0;
};

Grid PieceGrid(const Matrix& logits) {
  const int64_t warps = logits.rows * CeilDiv(logits.columns, kPiece);
  return {dim3(CeilDiv(warps, kPieceWarps)), kPieceWarps * kWarpSize};
}

// A row's result is the order key of its highest score. A non-finite row keeps the result 0, whose
// token is kNonFiniteRow.
__global__ void DrawFromPieces(Matrix logits, Scratch scratch) {
  WaitForPreviousKernel();
  const Piece piece(logits, scratch);
  const Draw draw = static_cast<const Draw*>(scratch.inputs)[piece.row];
  const uint64_t cut = scratch.middles[piece.row];
  uint64_t best = 0;
#pragma unroll 4
  for (int64_t token = piece.first; token < piece.end; token += kWarpSize) {
    const float logit = piece.logits[token];
    if (OrderKey(logit, token) < cut) continue;
    const float score =
        DrawScore(Odds(logit, piece.top, draw.temperature), NoiseBits(draw.noise_key, token));
    best = max(best, OrderKey(score, token));
  }
  best = WarpMax(best);
  if (threadIdx.x % kWarpSize == 0 && best != 0) {
    atomicMax(reinterpret_cast<unsigned long long*>(&scratch.results[piece.row]), best);
  }
}

__global__ void WeighPieces(Matrix logits, Scratch scratch) {
  WaitForPreviousKernel();
  const Piece piece(logits, scratch);
  uint64_t total = 0;
#pragma unroll 4
  for (int64_t token = piece.first; token < piece.end; token += kWarpSize) {
    total += WeightOfOdds(Odds(piece.logits[token], piece.top, 1.0F));
  }
  total = WarpSum(total);
  if (threadIdx.x % kWarpSize == 0) AtomicAdd(&scratch.middles[piece.row], total);
}

// A thread finishes one row.
__global__ void FinishLogProbabilities(Matrix logits, Scratch scratch) {
  WaitForPreviousKernel();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= logits.rows) return;
  const int32_t top_token = TokenOfKey(scratch.tops[index]);
  const int32_t token = static_cast<const int32_t*>(scratch.inputs)[index];
  const float* row = logits.Row(index);
  scratch.results[index] =
      top_token == kNonFiniteRow
          ? kCanonicalNanBits
          : BitsOf(LogProbabilityOf(row[token], row[top_token], scratch.middles[index]));
}

// The copy is from pageable memory, so CUDA has finished reading `inputs` when it returns.
Scratch Prepare(const Matrix& logits, std::span<const std::byte> inputs, uint64_t* words,
                const Queue& queue) {
  const Scratch scratch(words, logits.rows);
  Check(cudaMemcpyAsync(scratch.inputs, inputs.data(), inputs.size(), cudaMemcpyHostToDevice,
                        queue.stream),
        "copy to the GPU");
  ArgmaxKeys(logits, scratch.tops, queue);
  return scratch;
}

}  // namespace

void SampleKeys(const Matrix& logits, std::span<const Draw> draws, uint64_t* words,
                const Queue& queue) {
  const Scratch scratch = Prepare(logits, std::as_bytes(draws), words, queue);
  if (std::any_of(draws.begin(), draws.end(), [&](const Draw& draw) {
        return draw.HasTopK(logits.columns) || draw.HasTopP();
      })) {
    Launch(queue, FilterRows, {dim3(logits.rows), kFilterThreads}, logits, scratch);
  }
  Launch(queue, DrawFromPieces, PieceGrid(logits), logits, scratch);
}

void LogProbabilityBits(const Matrix& logits, std::span<const int32_t> tokens, uint64_t* words,
                        const Queue& queue) {
  const Scratch scratch = Prepare(logits, std::as_bytes(tokens), words, queue);
  Launch(queue, WeighPieces, PieceGrid(logits), logits, scratch);
  Launch(queue, FinishLogProbabilities, {dim3(CeilDiv(logits.rows, kWarpSize)), kWarpSize}, logits,
         scratch);
}

}  // namespace reprofarm::cuda
