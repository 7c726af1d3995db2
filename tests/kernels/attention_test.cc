#include <algorithm>
#include <cmath>

#include "kernels/memory.h"
#include "kernels/rope_table.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

struct Sequence {
  Heads heads;
  int64_t length;
  std::vector<float> qkv;
};

Sequence MakeSequence(Random& random, Heads heads, int64_t length,
                      Values values = Values::kOrdinary) {
  return {
      .heads = heads, .length = length, .qkv = random.Floats(length * heads.QkvColumns(), values)};
}

struct Feeding {
  int64_t chunk = 1 << 20;
  int32_t first_slot = 0;
  bool rotate = true;
};

// Feeds a sequence through a poisoned cache, a chunk at a time.
std::vector<float> Attend(Backend& backend, const Sequence& sequence, Feeding feeding = {}) {
  const Heads& heads = sequence.heads;
  const int64_t slots = feeding.first_slot + RoundUp(sequence.length, kKeyBlock);
  const DeviceArray<float> keys(backend, slots * heads.keys * heads.size);
  const DeviceArray<float> values(backend, slots * heads.keys * heads.size);
  const DeviceArray<Rotation> table(backend, MakeRopeTable({}, heads.size, sequence.length));
  std::vector<TokenPlace> host_places(sequence.length);
  for (int32_t i = 0; i < sequence.length; ++i) {
    host_places[i] = {.position = i, .first_slot = feeding.first_slot};
  }
  const DeviceArray<TokenPlace> places(backend, host_places);
  DeviceMatrix qkv(backend, sequence.length, heads.QkvColumns());
  qkv.Upload(sequence.qkv);
  const DeviceMatrix out(backend, sequence.length, heads.queries * heads.size);

  for (int64_t first = 0; first < sequence.length; first += feeding.chunk) {
    const int64_t count = std::min(feeding.chunk, sequence.length - first);
    const AttentionInput input{
        .heads = heads,
        .qkv = qkv.view().Rows(first, count),
        .places = places.data() + first,
        .cache = {.keys = keys.data(), .values = values.data(), .slots = slots}};
    if (feeding.rotate) backend.Rope(input, table.data());
    backend.StoreKeysAndValues(input);
    backend.Attend(input, out.view().Rows(first, count));
  }
  return out.Download();
}

// Textbook causal attention for one output, without RoPE.
double ExactOutput(const Sequence& sequence, int64_t row, int64_t head, int64_t d) {
  const Heads& heads = sequence.heads;
  const auto element = [&](int64_t position, int64_t of_head, int64_t i) -> double {
    return sequence.qkv[(position * heads.QkvColumns()) + (of_head * heads.size) + i];
  };
  const int64_t key_head = heads.queries + (head * heads.keys / heads.queries);
  double sum = 0;
  double total_weight = 0;
  for (int64_t j = 0; j <= row; ++j) {
    double dot = 0;
    for (int64_t i = 0; i < heads.size; ++i) dot += element(row, head, i) * element(j, key_head, i);
    const double weight = std::exp(dot / std::sqrt(heads.size));
    sum += weight * element(j, key_head + heads.keys, d);
    total_weight += weight;
  }
  return sum / total_weight;
}

class AttentionTest : public BackendTest {};

TEST_P(AttentionTest, IsCloseToDoublePrecision) {
  Random random(1);
  const Sequence sequence = MakeSequence(random, {.queries = 6, .keys = 2, .size = 10}, 150);
  const std::vector<float> out = Attend(backend(), sequence, {.rotate = false});
  for (int64_t i = 0; i < std::ssize(out); i += 7) {
    ASSERT_NEAR(out[i], ExactOutput(sequence, i / 60, i / 10 % 6, i % 10), 2e-6) << i;
  }
}

TEST_P(AttentionTest, GivesTheSameBitsForAnyChunkAndPlaceInTheCache) {
  Random random(2);
  const Sequence sequence = MakeSequence(random, {.queries = 3, .keys = 1, .size = 16}, 140);
  const std::vector<float> whole = Attend(backend(), sequence);
  for (const int64_t chunk : {1, 7, 64, 65}) {
    EXPECT_TRUE(SameBits(Attend(backend(), sequence, {.chunk = chunk, .first_slot = 128}), whole));
  }
}

TEST_P(AttentionTest, SkipsLaterKeysAndValuesEvenIfTheyAreNan) {
  Random random(3);
  Sequence sequence = MakeSequence(random, {.queries = 1, .keys = 1, .size = 8}, 10);
  std::vector<float> expected = Attend(backend(), sequence);
  std::fill(sequence.qkv.end() - 24, sequence.qkv.end(), NAN);
  std::fill(expected.end() - 8, expected.end(), FloatFromBits(kCanonicalNanBits));
  EXPECT_TRUE(SameBits(Attend(backend(), sequence), expected));
}

REPROFARM_TEST_ON_ALL_BACKENDS(AttentionTest);

class FastAttentionTest : public BackendTest {};

TEST_P(FastAttentionTest, EqualsTheReferenceForEveryHeadSize) {
  for (int64_t size = 2; size <= kMaxHeadSize; size += 2) {
    Random random(size);
    const int64_t keys = random.Between(1, 2);
    const Heads heads{.queries = keys * random.Between(1, 3), .keys = keys, .size = size};
    const int64_t length = random.OneOf({1, 5, 63, 64, 65, 130});
    const Sequence sequence = MakeSequence(random, heads, length, random.AnyValues());
    ASSERT_TRUE(SameBits(Attend(backend(), sequence), Attend(reference(), sequence)))
        << "head size " << size;
  }
}

TEST_P(FastAttentionTest, EqualsTheReferenceOnALongSequence) {
  Random random(4);
  const Sequence sequence = MakeSequence(random, {.queries = 7, .keys = 1, .size = 6}, 1100);
  EXPECT_TRUE(SameBits(Attend(backend(), sequence), Attend(reference(), sequence)));
}

REPROFARM_TEST_ON(FastAttentionTest, "cpu:avx2", "cuda:0");

}  // namespace
}  // namespace reprofarm
