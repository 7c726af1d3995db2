#include "kernels/math/sampling.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

#include "kernels/memory.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

DeviceMatrix LogitRows(Backend& backend, const std::vector<float>& values, int64_t rows) {
  DeviceMatrix matrix(backend, rows, std::ssize(values) / rows);
  matrix.Upload(values);
  return matrix;
}

std::vector<int32_t> SampleRows(Backend& backend, const std::vector<float>& values,
                                const std::vector<Draw>& draws) {
  return backend.Sample(LogitRows(backend, values, std::ssize(draws)).view(), draws);
}

std::vector<float> ScoreRows(Backend& backend, const std::vector<float>& values,
                             const std::vector<int32_t>& tokens) {
  return backend.LogProbabilities(LogitRows(backend, values, std::ssize(tokens)).view(), tokens);
}

// Draws from one row `count` times, with the noise keys of consecutive seeds.
std::vector<int32_t> SampleOften(Backend& backend, const std::vector<float>& row, Draw draw,
                                 int64_t count) {
  std::vector<float> values;
  std::vector<Draw> draws;
  for (int64_t seed = 0; seed < count; ++seed) {
    values.insert(values.end(), row.begin(), row.end());
    draw.noise_key = NextNoiseKey(FirstNoiseKey(seed, 0), 0, 1);
    draws.push_back(draw);
  }
  return SampleRows(backend, values, draws);
}

using TokenSet = std::set<int32_t>;

TokenSet TokensSeen(Backend& backend, const std::vector<float>& row, const Draw& draw) {
  const std::vector<int32_t> tokens = SampleOften(backend, row, draw, 300);
  return {tokens.begin(), tokens.end()};
}

// The filtered softmax in binary64, for a row without ties.
std::vector<double> FilteredSoftmax(const std::vector<float>& row, const Draw& draw) {
  std::vector<int32_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int32_t a, int32_t b) { return row[a] > row[b]; });
  if (draw.top_k > 0) order.resize(draw.top_k);
  const auto odds = [&](int32_t token) { return std::exp(double{row[token]} / draw.temperature); };
  double total = 0;
  for (const int32_t token : order) total += odds(token);
  std::vector<double> shares(row.size());
  double kept = 0;
  for (const int32_t token : order) {
    if (kept >= draw.top_p * total) break;
    shares[token] = odds(token);
    kept += odds(token);
  }
  for (double& share : shares) share /= kept;
  return shares;
}

// Returns the noise key that gives `token` the noise `bits`, by undoing Mix.
uint64_t KeyThatGives(uint64_t bits, int64_t token) {
  bits ^= (bits >> 31) ^ (bits >> 62);
  bits *= 0x319642B2D24D8EC3;
  bits ^= (bits >> 27) ^ (bits >> 54);
  bits *= 0x96DE1B173F119089;
  bits ^= (bits >> 30) ^ (bits >> 60);
  return bits - (static_cast<uint64_t>(token + 1) * 0x9E3779B97F4A7C15);
}

TEST(SamplingNoiseTest, IsCloseToTheLogarithmAtBothEnds) {
  for (uint64_t i = 0; i < 64000; ++i) {
    const uint64_t small = (Mix(i) >> (i % 64)) | 1;
    for (const uint64_t bits : {small, 0 - small}) {
      const double expected = bits >> 63 == 0
                                  ? -std::log(static_cast<double>(bits) * 0x1p-64)
                                  : -std::log1p(static_cast<double>(0 - bits) * -0x1p-64);
      ASSERT_NEAR(ExponentialNoise(bits), expected, 4e-7 * expected) << bits;
    }
  }
}

class SamplingTest : public BackendTest {};

TEST_P(SamplingTest, FrequenciesPassAChiSquareTestAgainstTheSoftmax) {
  constexpr int64_t kDraws = 10000;
  const std::vector<float> row = Random(1).Floats(24);
  for (const Draw& draw :
       {Draw{}, Draw{.temperature = 2.5F}, Draw{.top_k = 7, .temperature = 0.6F},
        Draw{.top_p = 0.8F}, Draw{.top_k = 12, .temperature = 1.5F, .top_p = 0.7F}}) {
    const std::vector<int32_t> tokens = SampleOften(backend(), row, draw, kDraws);
    const std::vector<double> shares = FilteredSoftmax(row, draw);
    double chi_square = 0;
    double freedom = -1;
    for (int32_t token = 0; token < std::ssize(row); ++token) {
      const auto seen = static_cast<double>(std::ranges::count(tokens, token));
      const double expected = shares[token] * kDraws;
      ASSERT_EQ(seen == 0, expected == 0) << token;
      if (expected == 0) continue;
      chi_square += (seen - expected) * (seen - expected) / expected;
      ++freedom;
    }
    // Wilson and Hilferty's approximation of the 99.9th percentile.
    const double variance = 2 / (9 * freedom);
    EXPECT_LT(chi_square, freedom * std::pow(1 - variance + (3.09 * std::sqrt(variance)), 3));
  }
}

TEST_P(SamplingTest, FiltersKeepTheLowestIdsAmongEquals) {
  const std::vector<float> row = {-9.0F, -0.0F, 0.0F, -0.0F, 0.0F};
  EXPECT_EQ(TokensSeen(backend(), row, {.top_k = 1}), TokenSet{1});
  EXPECT_EQ(TokensSeen(backend(), row, {.top_k = 3}), (TokenSet{1, 2, 3}));
  // Two of the four weigh exactly a half, which is enough.
  EXPECT_EQ(TokensSeen(backend(), row, {.top_k = 4, .top_p = 0.5F}), (TokenSet{1, 2}));
  EXPECT_EQ(TokensSeen(backend(), row, {.top_p = 0.5F}), (TokenSet{1, 2, 3}));
}

TEST_P(SamplingTest, AMaskedTokenLosesEvenWithTheBestNoise) {
  const std::vector<float> row = {0.0F, 1.0F, 0.5F, -1e30F};
  for (const int32_t token : {0, 3}) {
    const uint64_t key = KeyThatGives(UINT64_MAX, token);
    ASSERT_EQ(NoiseBits(key, token), UINT64_MAX);
    EXPECT_NE(SampleRows(backend(), row, {{.noise_key = key, .top_k = 2}})[0], token);
    EXPECT_NE(SampleRows(backend(), row, {{.noise_key = key, .top_p = 0.6F}})[0], token);
    EXPECT_EQ(SampleRows(backend(), row, {{.noise_key = key}})[0] == token, token == 0);
  }
  // The only token that is kept wins even with the worst noise.
  EXPECT_EQ(SampleRows(backend(), row, {{.noise_key = KeyThatGives(0, 1), .top_k = 1}})[0], 1);
}

TEST_P(SamplingTest, AVeryRareTokenCanStillBeDrawn) {
  EXPECT_EQ(SampleRows(backend(), {0.0F, -35.0F}, {{.noise_key = KeyThatGives(UINT64_MAX, 1)}})[0],
            1);
}

TEST_P(SamplingTest, NoSettingLeavesTheDistributionEmpty) {
  const std::vector<float> row = {-FLT_MAX, 3.0F, FLT_MAX, 2.0F};
  EXPECT_EQ(TokensSeen(backend(), row, {}), TokenSet{2});
  const std::vector<float> close = {1.0F, 2.0F, std::nextafter(2.0F, 3.0F), -4.0F};
  EXPECT_EQ(TokensSeen(backend(), close, {.temperature = FLT_TRUE_MIN}), TokenSet{2});
  EXPECT_EQ(TokensSeen(backend(), close, {.top_p = FLT_TRUE_MIN}), TokenSet{2});
  EXPECT_EQ(TokensSeen(backend(), close, {.temperature = FLT_MAX}), (TokenSet{0, 1, 2, 3}));
  EXPECT_EQ(TokensSeen(backend(), {1.0F, 2.0F, 2.0F}, {.temperature = 1e-30F}), (TokenSet{1, 2}));
}

TEST_P(SamplingTest, RowsThatAreNotFiniteHaveNoTokenAndNoProbability) {
  const std::vector<float> rows = {1.0F, NAN, 1.0F, -INFINITY, INFINITY, 1.0F, -200.0F, -0.0F};
  for (const Draw& draw : {Draw{}, Draw{.top_k = 1, .top_p = 0.5F}}) {
    EXPECT_EQ(SampleRows(backend(), rows, std::vector<Draw>(4, draw)),
              (std::vector<int32_t>{kNonFiniteRow, kNonFiniteRow, kNonFiniteRow, 1}));
  }
  const float nan = FloatFromBits(kCanonicalNanBits);
  EXPECT_TRUE(SameBits(ScoreRows(backend(), rows, {0, 0, 1, 1}), {nan, nan, nan, 0.0F}));
  EXPECT_TRUE(SameBits(ScoreRows(backend(), {-FLT_MAX, FLT_MAX}, {0}), {-FLT_MAX}));
}

TEST_P(SamplingTest, BatchMatesAndTheirSettingsChangeNothing) {
  Random random(2);
  const std::vector<float> row = random.Floats(700);
  for (uint64_t key = 0; key < 20; ++key) {
    const Draw draw{.noise_key = key, .top_p = key % 2 == 0 ? 1.0F : 0.9F};
    std::vector<float> rows = random.Floats(1400);
    rows.insert(rows.begin() + 700, row.begin(), row.end());
    EXPECT_EQ(SampleRows(backend(), rows, {{.top_k = 5}, draw, {.temperature = 0.1F}})[1],
              SampleRows(backend(), row, {draw})[0]);
  }
}

TEST_P(SamplingTest, LogProbabilitiesAreCloseToDoublePrecision) {
  for (const float spread : {0.01F, 3.0F, 20.0F}) {
    std::vector<float> row = Random(3).Floats(262144);
    for (float& logit : row) logit *= spread;
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    const auto top = static_cast<int32_t>(std::ranges::max_element(row) - row.begin());
    for (const int32_t token : {top, 262143}) {
      const double expected = row[token] - std::log(total);
      EXPECT_NEAR(ScoreRows(backend(), row, {token})[0], expected, 2e-7 - (6e-8 * expected));
    }
  }
}

class FastSamplingTest : public BackendTest {};

TEST_P(FastSamplingTest, EqualsTheReference) {
  Random random(4);
  for (int trial = 0; trial < 200; ++trial) {
    const bool is_large = trial % 50 == 0;
    const int64_t rows = is_large ? 2 : random.Between(1, 40);
    const int64_t columns =
        is_large ? 151937 : random.Between(1, random.OneOf<int64_t>({4, 40, 40, 600, 600, 9000}));
    std::vector<float> logits =
        random.Floats(rows * columns, is_large ? Values::kOrdinary : random.AnyValues());
    // Ties are common in the second kind of row, and the third has nothing else.
    if (trial % 4 == 2) std::ranges::for_each(logits, [](float& x) { x = std::round(x) - 100; });
    if (trial % 20 == 10) std::ranges::fill(logits, 7.0F);
    std::vector<Draw> draws;
    std::vector<int32_t> tokens;
    for (int64_t row = 0; row < rows; ++row) {
      draws.push_back({.noise_key = Mix(random.Between(0, INT32_MAX)),
                       .top_k = random.OneOf<int64_t>({0, 2, 50, random.Between(1, columns + 1)}),
                       .temperature = random.OneOf({1e-40F, 0.05F, 0.7F, 1.0F, 30.0F, 1e30F}),
                       .top_p = random.OneOf({1e-20F, 0.3F, 0.9F, 0.99999994F, 1.0F})});
      tokens.push_back(static_cast<int32_t>(random.Between(0, columns - 1)));
    }
    ASSERT_EQ(SampleRows(backend(), logits, draws), SampleRows(reference(), logits, draws))
        << trial;
    ASSERT_TRUE(
        SameBits(ScoreRows(backend(), logits, tokens), ScoreRows(reference(), logits, tokens)))
        << trial;
  }
}

// Random noise seldom picks the token beside a cut, so this gives that token the best noise.
TEST_P(FastSamplingTest, CutsAtTheSameTokenAsTheReference) {
  Random random(5);
  for (int trial = 0; trial < 24; ++trial) {
    std::vector<float> row = random.Floats(trial < 2 ? 40000 : random.Between(50, 3000));
    if (trial % 2 == 1) std::ranges::for_each(row, [](float& x) { x = std::round(4 * x) / 4; });
    std::vector<int32_t> order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int32_t token) { return std::pair(-row[token], token); });
    Draw draw{.top_k = trial % 3 == 0 ? 0 : random.Between(1, std::ssize(row) - 1),
              .top_p = trial % 3 == 2 ? 1.0F : random.OneOf({0.2F, 0.5F, 0.95F})};
    const auto is_kept = [&](Backend& device, int32_t token) {
      draw.noise_key = KeyThatGives(UINT64_MAX, token);
      return SampleRows(device, row, {draw})[0] == token;
    };
    const auto dropped = std::ranges::partition_point(
        order, [&](int32_t token) { return is_kept(backend(), token); });
    ASSERT_TRUE(dropped != order.begin() && dropped != order.end()) << trial;
    EXPECT_TRUE(is_kept(reference(), dropped[-1])) << trial;
    EXPECT_FALSE(is_kept(reference(), dropped[0])) << trial;
  }
}

REPROFARM_TEST_ON_ALL_BACKENDS(SamplingTest);
REPROFARM_TEST_ON_FAST_BACKENDS(FastSamplingTest);

}  // namespace
}  // namespace reprofarm
