#include "kernels/reference/block.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace reprofarm::reference {
namespace {

uint32_t LargestMagnitude(std::span<const float> values) {
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, MagnitudeBits(value));
  return largest;
}

template <typename T>
std::span<const T> BlockAt(std::span<const T> row, size_t start, size_t depth = kBlockDepth) {
  return row.subspan(start, std::min(depth, row.size() - start));
}

ScaledIntegers RoundWith(const Rounding& rounding, std::span<const float> values) {
  ScaledIntegers rounded{.integers = std::vector<int32_t>(values.size()), .scale = rounding.scale};
  for (size_t i = 0; i < values.size(); ++i) rounded.integers[i] = rounding.Round(values[i]);
  return rounded;
}

void StoreScaledRow(const ScaledIntegers& rounded, const Tensor& to, int64_t row) {
  to.scales[row] = rounded.scale;
  for (int64_t i = 0; i < to.columns; ++i) to.StoreBits(row, i, rounded.integers[i]);
}

std::vector<int32_t> IntegersOfRow(const Tensor& tensor, int64_t row) {
  std::vector<int32_t> integers(tensor.columns);
  for (int64_t i = 0; i < tensor.columns; ++i)
    integers[i] = static_cast<int16_t>(tensor.LoadBits(row, i));
  return integers;
}

float SumOfProducts(std::span<const int32_t> a, std::span<const int32_t> b) {
  return static_cast<float>(std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0}));
}

float SumInWeightLanes(const std::array<float, kBlockKeys>& terms) {
  std::array<float, kWeightLanes> lanes{};
  for (int j = 0; j < kBlockKeys; ++j) lanes[j % kWeightLanes] += terms[j];
  return PairwiseSum(lanes.data(), kWeightLanes);
}

// A query or a key is one block, whatever its size.
ScaledIntegers RoundHead(const AttentionInput& input, int64_t row, int64_t head) {
  const auto size = static_cast<size_t>(input.heads.size);
  return RoundByNorm({input.Head(row, head), size}, kBlockNorm, size);
}

// Takes keys `begin` up to `end` of the block that starts at row `first` of the cache, and sets
// `sums` to the exact sums of their rounded weights times their values.
KeyBlockSummary SumKeyBlock(const AttentionInput& input, const ScaledIntegers& query, int64_t first,
                            int64_t begin, int64_t end, std::vector<int64_t>& sums) {
  const KvCache& cache = input.cache;
  const float query_factor = input.scoring.QueryFactor(query.scale);
  std::array<float, kBlockKeys> scores{};
  float largest = NegativeInfinity();
  for (int64_t j = begin; j < end; ++j) {
    const float dot = SumOfProducts(query.integers, IntegersOfRow(cache.keys, first + j));
    scores[j] = input.scoring.CapInBase2((dot * cache.keys.scales[first + j]) * query_factor);
    largest = Larger(largest, scores[j]);
  }
  const float top = __builtin_ceilf(largest);
  std::array<float, kBlockKeys> weights{};
  std::array<float, kBlockKeys> scaled{};
  for (int64_t j = begin; j < end; ++j) {
    weights[j] = CubicExp2(scores[j] - top);
    scaled[j] = weights[j] * cache.values.scales[first + j];
  }
  const Rounding rounding = WeightRounding(SumInWeightLanes(scaled));
  std::ranges::fill(sums, 0);
  for (int64_t j = begin; j < end; ++j) {
    const int64_t weight = rounding.Round(scaled[j]);
    const std::vector<int32_t> value = IntegersOfRow(cache.values, first + j);
    for (size_t d = 0; d < sums.size(); ++d) sums[d] += weight * value[d];
  }
  return {.top = top,
          .weight = IsFinite(top) ? SumInWeightLanes(weights) : FloatFromBits(kCanonicalNanBits),
          .scale = rounding.scale};
}

}  // namespace

ScaledIntegers RoundByNorm(std::span<const float> values, float limit, size_t depth) {
  const NormBound bound(LargestMagnitude(values));
  uint32_t most_squares = 0;
  for (size_t start = 0; start < values.size(); start += depth) {
    uint32_t squares = 0;
    for (const float value : BlockAt(values, start, depth)) squares += bound.Square(value);
    most_squares = std::max(most_squares, squares);
  }
  return RoundWith(bound.ToRounding(most_squares, limit), values);
}

void RoundBlockWeightRow(const Tensor& from, const Tensor& to, int64_t n) {
  std::vector<float> row(from.columns);
  for (int64_t k = 0; k < from.columns; ++k) row[k] = from.Load(n, k);
  StoreScaledRow(RoundByNorm(row), to, n);
}

void BlockGemm(const Product& product) {
  std::vector<std::vector<ScaledIntegers>> x(product.x.rows);
  for (int64_t m = 0; m < product.x.rows; ++m) {
    const std::span<const float> row(product.x.Row(m), product.x.Row(m + 1));
    for (size_t k = 0; k < row.size(); k += kBlockDepth)
      x[m].push_back(RoundByNorm(BlockAt(row, k)));
  }
  for (int64_t n = 0; n < product.y.columns; ++n) {
    const std::vector<int32_t> w = IntegersOfRow(product.w, n);
    for (int64_t m = 0; m < product.y.rows; ++m) {
      float total = 0.0F;
      for (size_t b = 0; b < x[m].size(); ++b) {
        const float sum = SumOfProducts(x[m][b].integers, BlockAt(std::span(w), b * kBlockDepth));
        total = Fma(sum, x[m][b].scale, total);
      }
      product.y.Row(m)[n] = product.Finish(Rescale(total, product.w.scales[n]), n);
    }
  }
}

void CacheRoundedHead(const AttentionInput& input, int64_t row, int64_t key_head) {
  const Heads& heads = input.heads;
  const int64_t cache_row = input.cache.RowOf(key_head, input.cache.SlotOf(input.places[row]));
  const auto size = static_cast<size_t>(heads.size);
  const ScaledIntegers key = RoundHead(input, row, heads.queries + key_head);
  const std::span<const float> value(input.Head(row, heads.queries + heads.keys + key_head), size);
  ScaledIntegers rounded_value = RoundWith(ValueRounding(LargestMagnitude(value)), value);
  if (IsNan(key.scale)) rounded_value.scale = key.scale;
  StoreScaledRow(key, input.cache.keys, cache_row);
  StoreScaledRow(rounded_value, input.cache.values, cache_row);
}

void BlockAttendHead(const AttentionInput& input, int64_t row, int64_t head, float* out) {
  const auto size = static_cast<size_t>(input.heads.size);
  const TokenPlace place = input.places[row];
  const int32_t first = input.scoring.FirstSeen(place.position);
  const ScaledIntegers query = RoundHead(input, row, head);
  BlockSoftmax softmax = input.FirstSoftmax(head);
  std::vector<float> totals(size);
  std::vector<int64_t> sums(size);
  for (int32_t start = first - (first % kBlockKeys); start <= place.position; start += kBlockKeys) {
    const BlockSoftmax::Step step = softmax.Add(SumKeyBlock(
        input, query,
        input.cache.RowOf(input.heads.KeyHeadOf(head), input.cache.SlotOf(place.first_slot, start)),
        std::max<int64_t>(first - start, 0),
        std::min<int64_t>(kBlockKeys, place.position + 1 - start), sums));
    for (size_t d = 0; d < size; ++d)
      totals[d] = step.Apply(totals[d], static_cast<float>(sums[d]));
  }
  for (size_t d = 0; d < size; ++d) out[d] = BlockSoftmax::Finish(totals[d], 1 / softmax.weight);
}

}  // namespace reprofarm::reference
