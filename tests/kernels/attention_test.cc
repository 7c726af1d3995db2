#include <algorithm>
#include <cmath>

#include "kernels/memory.h"
#include "kernels/rope_table.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

// Sequences of one length, with each position's rows side by side.
struct Sequences {
  Heads heads;
  int64_t length;
  int64_t count;
  std::vector<float> qkv;  // [length][count][QkvColumns]
  Scoring scoring;
  std::vector<float> gains;  // For queries and then for keys, or none.
  bool rotates = true;
};

Sequences MakeSequences(Random& random, Heads heads, int64_t length, int64_t count = 1,
                        Values values = Values::kOrdinary) {
  return {.heads = heads,
          .length = length,
          .count = count,
          .qkv = random.Floats(length * count * heads.QkvColumns(), values),
          .scoring = {.scale = 1 / std::sqrt(static_cast<float>(heads.size))}};
}

// With any window, cap, norm and rotation.
Sequences MakeAnySequences(Random& random, Heads heads, int64_t length) {
  Sequences sequences =
      MakeSequences(random, heads, length, random.Between(1, 3), random.AnyValues());
  sequences.scoring.window = random.OneOf({0, 0, 1, 3, 64, 65, 100});
  sequences.scoring.cap = random.OneOf({0.0F, 2.5F});
  sequences.gains = random.Floats(random.OneOf({0, 2}) * heads.size);
  sequences.rotates = random.Between(0, 3) > 0;
  return sequences;
}

// Feeds the sequences through a poisoned cache, `chunk` positions at a time. A chunk of 1 is
// decoding.
std::vector<float> Attend(Backend& backend, const Sequences& sequences, int64_t chunk = 1 << 20) {
  const Heads& heads = sequences.heads;
  const int64_t stride = RoundUp(sequences.length, kKeyBlock);
  const int64_t slots = sequences.count * stride;
  const int64_t rows = sequences.count * sequences.length;
  const DeviceArray<float> keys(backend, slots * heads.keys * heads.size);
  const DeviceArray<float> values(backend, slots * heads.keys * heads.PaddedSize());
  const DeviceArray<float> partials(backend,
                                    slots / kKeyBlock * heads.queries * heads.PartialSize());
  const DeviceArray<Rotation> table(backend, MakeRopeTable({}, heads.size, sequences.length));
  const DeviceArray<float> gains(backend, sequences.gains);
  HeadSteps steps{.epsilon = 1e-6F, .rotations = sequences.rotates ? table.data() : nullptr};
  if (!sequences.gains.empty()) {
    steps.query_gain = gains.data();
    steps.key_gain = gains.data() + heads.size;
  }
  std::vector<TokenPlace> host_places(rows);
  for (int64_t row = 0; row < rows; ++row) {
    host_places[row] = {.position = static_cast<int32_t>(row / sequences.count),
                        .first_slot = static_cast<int32_t>(row % sequences.count * stride)};
  }
  const DeviceArray<TokenPlace> places(backend, host_places);
  DeviceMatrix qkv(backend, rows, heads.QkvColumns());
  qkv.Upload(sequences.qkv);
  const DeviceMatrix out(backend, rows, heads.queries * heads.size);

  for (int64_t first = 0; first < rows; first += chunk * sequences.count) {
    const int64_t count = std::min(chunk * sequences.count, rows - first);
    const AttentionInput input{
        .heads = heads,
        .qkv = qkv.view().Rows(first, count),
        .places = places.data() + first,
        .cache = {.keys = keys.data(), .values = values.data(), .slots = slots},
        .scoring = sequences.scoring,
        .positions = sequences.length,
        .partials = chunk == 1 ? partials.data() : nullptr};
    backend.PrepareHeads(input, steps);
    backend.Attend(input, out.view().Rows(first, count));
  }
  return out.Download();
}

// Textbook causal attention for one output of a lone sequence, without norms or RoPE.
double ExactOutput(const Sequences& sequence, int64_t row, int64_t head, int64_t d) {
  const Heads& heads = sequence.heads;
  const Scoring& scoring = sequence.scoring;
  const auto element = [&](int64_t position, int64_t of_head, int64_t i) -> double {
    return sequence.qkv[(position * heads.QkvColumns()) + (of_head * heads.size) + i];
  };
  const int64_t key_head = heads.queries + (head * heads.keys / heads.queries);
  double sum = 0;
  double total_weight = 0;
  for (int64_t j = row; j >= 0 && (scoring.window == 0 || row - j < scoring.window); --j) {
    double score = 0;
    for (int64_t i = 0; i < heads.size; ++i)
      score += element(row, head, i) * element(j, key_head, i) * scoring.scale;
    const double weight =
        std::exp(scoring.cap == 0 ? score : scoring.cap * std::tanh(score / scoring.cap));
    sum += weight * element(j, key_head + heads.keys, d);
    total_weight += weight;
  }
  return sum / total_weight;
}

class AttentionTest : public BackendTest {};

TEST_P(AttentionTest, IsCloseToDoublePrecision) {
  Random random(1);
  Sequences sequence = MakeSequences(random, {.queries = 6, .keys = 2, .size = 10}, 150);
  sequence.rotates = false;
  for (const Scoring scoring : {sequence.scoring, {.scale = 0.4F, .cap = 2, .window = 70}}) {
    sequence.scoring = scoring;
    const std::vector<float> out = Attend(backend(), sequence);
    for (int64_t i = 0; i < std::ssize(out); i += 7) {
      ASSERT_NEAR(out[i], ExactOutput(sequence, i / 60, i / 10 % 6, i % 10), 2e-6) << i;
    }
  }
}

TEST_P(AttentionTest, GivesTheSameBitsForAnyChunk) {
  Random random(2);
  for (const int64_t size : {16, 70, 130}) {
    const Sequences sequences =
        MakeAnySequences(random, {.queries = 3, .keys = 1, .size = size}, 70);
    const std::vector<float> whole = Attend(backend(), sequences);
    for (const int64_t chunk : {1, 7, 65})
      EXPECT_TRUE(SameBits(Attend(backend(), sequences, chunk), whole));
  }
}

TEST_P(AttentionTest, SkipsKeysAndValuesThatItDoesNotSeeEvenIfTheyAreNan) {
  Random random(3);
  Sequences sequence = MakeSequences(random, {.queries = 1, .keys = 1, .size = 8}, 10);
  sequence.scoring.window = 2;
  std::vector<float> expected = Attend(backend(), sequence);
  std::fill_n(&sequence.qkv[4 * 24], 24, NAN);
  std::fill_n(&expected[4 * 8], 2 * 8, FloatFromBits(kCanonicalNanBits));
  for (const int64_t chunk : {1, 10})
    EXPECT_TRUE(SameBits(Attend(backend(), sequence, chunk), expected));
}

REPROFARM_TEST_ON_ALL_BACKENDS(AttentionTest);

class FastAttentionTest : public BackendTest {
 protected:
  void Compare(const Sequences& sequences) {
    const std::vector<float> expected = Attend(reference(), sequences);
    ASSERT_TRUE(SameBits(Attend(backend(), sequences), expected)) << "in one pass";
    ASSERT_TRUE(SameBits(Attend(backend(), sequences, 1), expected)) << "a position at a time";
  }
};

TEST_P(FastAttentionTest, EqualsTheReferenceForEveryHeadSize) {
  for (int64_t size = 2; size <= kMaxHeadSize && !HasFailure(); size += 2) {
    SCOPED_TRACE(size);
    Random random(size);
    const int64_t keys = random.Between(1, 2);
    const Heads heads{.queries = keys * random.OneOf({1, 2, 3, 5}), .keys = keys, .size = size};
    Compare(MakeAnySequences(random, heads, random.OneOf({1, 5, 63, 64, 65, 130})));
  }
}

TEST_P(FastAttentionTest, EqualsTheReferenceOnLongSequences) {
  Random random(4);
  Compare(MakeSequences(random, {.queries = 7, .keys = 1, .size = 6}, 1100));
  Sequences windowed = MakeSequences(random, {.queries = 4, .keys = 1, .size = 128}, 400);
  windowed.scoring.window = 200;
  Compare(windowed);
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastAttentionTest);

}  // namespace
}  // namespace reprofarm
