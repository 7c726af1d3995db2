#include "tests/kernels/sequences.h"

#include <algorithm>
#include <cmath>

#include "kernels/operation_runner.h"
#include "kernels/rope_table.h"

namespace reprofarm {

Sequences MakeSequences(Random& random, Heads heads, int64_t length, int64_t count, Values values) {
  return {.heads = heads,
          .length = length,
          .count = count,
          .qkv = random.Floats(length * count * heads.QkvColumns(), values),
          .scoring = {.scale = 1 / std::sqrt(static_cast<float>(heads.size))}};
}

Sequences MakeAnySequences(Random& random, Heads heads, int64_t length) {
  Sequences sequences =
      MakeSequences(random, heads, length, random.Between(1, 3), random.AnyValues());
  sequences.scoring.window = random.OneOf({0, 0, 1, 3, 64, 65, 100, 128, 129});
  sequences.scoring.cap = random.OneOf({0.0F, 2.5F});
  sequences.gains = random.Floats(random.OneOf({0, 2}) * heads.size);
  sequences.rotates = random.Between(0, 3) > 0;
  sequences.unrotated =
      static_cast<int32_t>(random.OneOf({0, 2}) * random.Between(0, (heads.size / 2) - 1));
  sequences.pairs_neighbours = random.Between(0, 3) == 0;
  sequences.sinks = random.Floats(random.OneOf({0, 1}) * heads.queries);
  return sequences;
}

std::vector<float> Attend(Backend& backend, const Sequences& sequences, std::string_view arithmetic,
                          int64_t chunk) {
  OperationRunner runner(backend, arithmetic);
  const Heads& heads = sequences.heads;
  const int64_t ring =
      sequences.has_ring ? KvCache::RingFor(sequences.scoring.window, chunk) : KvCache::kNoRing;
  const int64_t stride = std::min(ring, RoundUp(sequences.length, kSlotMultiple));
  const int64_t rows = sequences.count * sequences.length;
  HeadSteps steps{.query_gain = runner.NewArray(sequences.gains),
                  .epsilon = 1e-6F,
                  .unrotated = sequences.unrotated,
                  .pairs_neighbours = sequences.pairs_neighbours};
  if (steps.query_gain != nullptr) steps.key_gain = steps.query_gain + heads.size;
  if (sequences.rotates)
    steps.rotations =
        runner.NewArray(MakeRopeTable({}, heads.size - steps.unrotated, sequences.length));
  std::vector<TokenPlace> host_places(rows);
  for (int64_t row = 0; row < rows; ++row) {
    host_places[row] = {.position = static_cast<int32_t>(row / sequences.count),
                        .first_slot = static_cast<int32_t>(row % sequences.count * stride)};
  }
  const TokenPlace* places = runner.NewArray(host_places);
  const Matrix qkv = {runner.NewArray(sequences.qkv), rows, heads.QkvColumns()};
  const Matrix out = runner.NewMatrix(rows, heads.queries * heads.size);
  KvCache cache = runner.NewCache(heads, sequences.count * stride);
  cache.ring = static_cast<int32_t>(ring);
  const float* sinks = runner.NewArray(sequences.sinks);
  const Matrix partials =
      runner.NewMatrix(cache.slots / kKeyBlock, heads.queries * heads.PartialSize());

  for (int64_t first = 0; first < rows; first += chunk * sequences.count) {
    const int64_t count = std::min(chunk * sequences.count, rows - first);
    const AttentionInput input{.heads = heads,
                               .qkv = qkv.Rows(first, count),
                               .places = places + first,
                               .cache = cache,
                               .scoring = sequences.scoring,
                               .sinks = sinks,
                               .positions = sequences.length,
                               .partials = chunk == 1 ? partials.data : nullptr};
    runner.Run(HeadPreparation{input, steps});
    runner.Run(Attention{input, out.Rows(first, count)});
  }
  return Download(backend, out);
}

std::vector<double> ExactAttention(const Sequences& sequence, int64_t row, int64_t head) {
  const Heads& heads = sequence.heads;
  const Scoring& scoring = sequence.scoring;
  const auto element = [&](int64_t position, int64_t of_head, int64_t i) -> double {
    return sequence.qkv[(position * heads.QkvColumns()) + (of_head * heads.size) + i];
  };
  const int64_t key_head = heads.queries + (head * heads.keys / heads.queries);
  std::vector<double> sums(heads.size);
  double total_weight = sequence.sinks.empty() ? 0 : std::exp(double{sequence.sinks[head]});
  for (int64_t j = row; j >= 0 && (scoring.window == 0 || row - j < scoring.window); --j) {
    double score = 0;
    for (int64_t i = 0; i < heads.size; ++i)
      score += element(row, head, i) * element(j, key_head, i) * scoring.scale;
    const double weight =
        std::exp(scoring.cap == 0 ? score : scoring.cap * std::tanh(score / scoring.cap));
    for (int64_t d = 0; d < heads.size; ++d)
      sums[d] += weight * element(j, key_head + heads.keys, d);
    total_weight += weight;
  }
  for (double& sum : sums) sum /= total_weight;
  return sums;
}

}  // namespace reprofarm
