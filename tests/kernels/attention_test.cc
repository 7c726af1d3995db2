// What holds for the attention of every arithmetic.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/sequences.h"

namespace reprofarm {
namespace {

constexpr std::array kAttentionArithmetics = {"ordered", "block"};

class AttentionTest : public BackendTest {};

TEST_P(AttentionTest, IsCloseToDoublePrecision) {
  Random random(1);
  Sequences sequence = MakeSequences(random, {.queries = 6, .keys = 2, .size = 10}, 150);
  sequence.rotates = false;
  for (const Scoring scoring : {sequence.scoring, {.scale = 0.4F, .cap = 2, .window = 70}}) {
    sequence.scoring = scoring;
    sequence.sinks = random.Floats(scoring.window > 0 ? 6 : 0);
    for (const auto& [arithmetic, error] : {std::pair("ordered", 2e-6), {"block", 4e-3}}) {
      const std::vector<float> out = Attend(backend(), sequence, arithmetic);
      for (int64_t i = 0; i < std::ssize(out); i += 7) {
        ASSERT_NEAR(out[i], ExactAttention(sequence, i / 60, i / 10 % 6)[i % 10], error)
            << arithmetic << i;
      }
    }
  }
}

TEST_P(AttentionTest, GivesTheSameBitsForAnyChunk) {
  Random random(2);
  for (const int64_t size : {16, 70, 130}) {
    const Sequences sequences =
        MakeAnySequences(random, {.queries = 3, .keys = 1, .size = size}, 135);
    for (const char* arithmetic : kAttentionArithmetics) {
      const std::vector<float> whole = Attend(backend(), sequences, arithmetic);
      for (const int64_t chunk : {1, 7, 65})
        EXPECT_TRUE(SameBits(Attend(backend(), sequences, arithmetic, chunk), whole)) << arithmetic;
    }
  }
}

TEST_P(AttentionTest, GivesTheSameBitsWhenAWindowsCacheIsARing) {
  Random random(6);
  for (const auto& [window, chunk] : {std::pair(3, 1), {128, 1}, {129, 128}, {70, 60}}) {
    Sequences sequences =
        MakeSequences(random, {.queries = 2, .keys = 1, .size = 8}, 420, 2, Values::kNonFinite);
    sequences.scoring.window = window;
    for (const char* arithmetic : kAttentionArithmetics) {
      sequences.has_ring = false;
      const std::vector<float> whole = Attend(backend(), sequences, arithmetic);
      sequences.has_ring = true;
      EXPECT_TRUE(SameBits(Attend(backend(), sequences, arithmetic, chunk), whole))
          << arithmetic << window;
    }
  }
}

TEST_P(AttentionTest, SkipsKeysAndValuesThatItDoesNotSeeEvenIfTheyAreNan) {
  for (const char* arithmetic : kAttentionArithmetics) {
    // The key, the value, and then the whole row.
    for (const auto& [first, count] : {std::pair(8, 8), {16, 8}, {0, 24}}) {
      Random random(3);
      Sequences sequence = MakeSequences(random, {.queries = 1, .keys = 1, .size = 8}, 10);
      sequence.scoring.window = 2;
      std::vector<float> expected = Attend(backend(), sequence, arithmetic);
      std::fill_n(&sequence.qkv[(4 * 24) + first], count, NAN);
      std::fill_n(&expected[4 * 8], 2 * 8, FloatFromBits(kCanonicalNanBits));
      for (const int64_t chunk : {1, 10})
        EXPECT_TRUE(SameBits(Attend(backend(), sequence, arithmetic, chunk), expected))
            << arithmetic;
    }
  }
}

REPROFARM_TEST_ON_ALL_BACKENDS(AttentionTest);

class FastAttentionTest : public BackendTest {
 protected:
  void Compare(const Sequences& sequences) {
    for (const char* arithmetic : kAttentionArithmetics) {
      SCOPED_TRACE(arithmetic);
      const std::vector<float> expected = Attend(reference(), sequences, arithmetic);
      ASSERT_TRUE(SameBits(Attend(backend(), sequences, arithmetic), expected)) << "in one pass";
      ASSERT_TRUE(SameBits(Attend(backend(), sequences, arithmetic, 1), expected))
          << "a position at a time";
      if (!backend().info().is_gpu) continue;
      if (!without_wgmma_) without_wgmma_ = OpenCudaBackend(GetParam(), {.block_kernel = "mma"});
      ASSERT_TRUE(SameBits(Attend(*without_wgmma_, sequences, arithmetic), expected))
          << "with mma.sync";
    }
  }

 private:
  std::unique_ptr<Backend> without_wgmma_;
};

TEST_P(FastAttentionTest, EqualsTheReferenceForHeadsOfAllSizes) {
  for (int64_t size = 2; size <= kMaxHeadSize && !HasFailure(); size += size < 260 ? 2 : 14) {
    SCOPED_TRACE(size);
    Random random(size);
    const int64_t keys = random.Between(1, 2);
    const Heads heads{.queries = keys * random.OneOf({1, 2, 3, 5}), .keys = keys, .size = size};
    Compare(MakeAnySequences(random, heads, random.OneOf({1, 5, 63, 64, 65, 130})));
  }
}

TEST_P(FastAttentionTest, EqualsTheReferenceOnLongSequences) {
  Random random(4);
  Compare(MakeSequences(random, {.queries = 9, .keys = 1, .size = 6}, 1100));
  Sequences windowed = MakeSequences(random, {.queries = 4, .keys = 1, .size = 128}, 400);
  windowed.scoring.window = 200;
  Compare(windowed);
  Sequences in_a_ring = MakeSequences(random, {.queries = 2, .keys = 1, .size = 512}, 300);
  in_a_ring.scoring.window = 90;
  const std::vector<float> expected = Attend(reference(), in_a_ring, "block");
  in_a_ring.has_ring = true;
  EXPECT_TRUE(SameBits(Attend(backend(), in_a_ring, "block", 39), expected));
}

// Equal keys give equal weights, whose rounding all goes one way, and every value is at its limit.
TEST_P(FastAttentionTest, EqualsTheReferenceWhereSumsAreAtTheirBound) {
  Random random(5);
  for (const int64_t size : {64, 128, 256, 512}) {
    Sequences sequence = MakeSequences(random, {.queries = 1, .keys = 1, .size = size}, 140);
    sequence.rotates = false;
    for (int64_t i = 0; i < std::ssize(sequence.qkv); ++i) {
      const bool is_value = i / size % 3 == 2;
      sequence.qkv[i] = is_value ? 1 - (static_cast<float>(random.Between(0, 1)) / 1024)
                                 : std::abs(sequence.qkv[i % size]);
    }
    Compare(sequence);
  }
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastAttentionTest);

}  // namespace
}  // namespace reprofarm
