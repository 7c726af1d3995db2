// The convolution and the rule of a gated delta layer.
#include <cmath>

#include "kernels/operation_runner.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

// Sequences of one length, one after the other.
struct DeltaInputs {
  DeltaInputs(Random& random, DeltaHeads of_heads, int32_t of_length, int32_t of_count,
              Values values)
      : heads(of_heads),
        length(of_length),
        count(of_count),
        taps(random.OneOf({2, 4, 5})),
        x(random.Floats(int64_t{count} * length * heads.Columns(), values)),
        gates(random.Floats(int64_t{count} * length * 2 * heads.values, values)),
        weights(random.Floats(heads.Columns() * taps)),
        rates_and_biases(random.Floats(2 * heads.values)) {
    // Keys must be short, or the state grows without bound.
    for (float& weight : weights) weight /= std::sqrt(static_cast<float>(taps * heads.key_size));
  }

  DeltaHeads heads;
  int32_t length;
  int32_t count;
  int32_t taps;
  std::vector<float> x;
  std::vector<float> gates;
  std::vector<float> weights;
  std::vector<float> rates_and_biases;
};

// Feeds `chunk` positions of every sequence at a time, and returns [sequence][position][output].
std::vector<float> RunDeltaLayer(Backend& backend, const DeltaInputs& in, int32_t chunk) {
  OperationRunner runner(backend, "ordered");
  const DeltaHeads& heads = in.heads;
  Convolution convolution{
      .weights = runner.NewArray(in.weights),
      .taps = in.taps,
      .history = runner.NewMatrix(int64_t{in.count} * (in.taps - 1), heads.Columns()).data};
  DeltaRule rule{.heads = heads,
                 .log_rates = runner.NewArray(in.rates_and_biases),
                 .sequences = in.count,
                 .states = runner.NewMatrix(in.count, heads.StateSize()).data};
  rule.step_biases = rule.log_rates + heads.values;
  std::vector<float> outputs(int64_t{in.count} * in.length * heads.ValueColumns());
  for (int32_t start = 0; start < in.length; start += chunk) {
    const int32_t rows = std::min(chunk, in.length - start);
    std::vector<StatePlace> places;
    std::vector<int32_t> first_rows;
    for (int32_t sequence = 0; sequence < in.count; ++sequence) {
      first_rows.push_back(sequence * rows);
      for (int32_t i = 0; i < rows; ++i) places.push_back({start + i, sequence, i, rows - 1 - i});
    }
    const auto row_of = [&](StatePlace place) {
      return (int64_t{place.state} * in.length) + place.position;
    };
    const auto take = [&](const std::vector<float>& all, int64_t width) {
      std::vector<float> taken;
      for (const StatePlace place : places)
        std::copy_n(&all[row_of(place) * width], width, std::back_inserter(taken));
      return Matrix{runner.NewArray(taken), std::ssize(places), width};
    };
    convolution.x = take(in.x, heads.Columns());
    rule.places = convolution.places = runner.NewArray(places);
    rule.qkv = convolution.out = runner.NewMatrix(std::ssize(places), heads.Columns());
    rule.gates = take(in.gates, 2 * heads.values);
    rule.first_rows = runner.NewArray(first_rows);
    rule.out = runner.NewMatrix(std::ssize(places), heads.ValueColumns());
    runner.Run(convolution);
    runner.Run(rule);
    const std::vector<float> out = Download(backend, rule.out);
    for (size_t i = 0; i < places.size(); ++i)
      std::copy_n(&out[i * rule.out.columns], rule.out.columns,
                  &outputs[row_of(places[i]) * rule.out.columns]);
  }
  return outputs;
}

class DeltaTest : public BackendTest {};

TEST_P(DeltaTest, PrefillAndDecodingEqualTheReferenceForAnyChunk) {
  Random random(1);
  for (const Values values :
       {Values::kOrdinary, Values::kWide, Values::kSubnormal, Values::kNonFinite}) {
    for (const DeltaHeads heads :
         {DeltaHeads{1, 1, 4, 1}, {2, 4, 36, 19}, {1, 2, kMaxDeltaKeySize, 32}}) {
      const DeltaInputs inputs(random, heads, heads.key_size > 100 ? 9 : 37, random.OneOf({1, 2}),
                               values);
      const std::vector<float> expected = RunDeltaLayer(reference(), inputs, inputs.length);
      if (values == Values::kOrdinary) {
        ASSERT_TRUE(
            std::ranges::all_of(expected, [](float it) { return IsFinite(it) && it != 0; }));
      }
      for (const int32_t chunk : {1, 2, 7, inputs.length}) {
        ASSERT_TRUE(SameBits(RunDeltaLayer(backend(), inputs, chunk), expected))
            << "keys of " << heads.key_size << ", chunk " << chunk << ", values "
            << static_cast<int>(values);
      }
    }
  }
}

REPROFARM_TEST_ON_ALL_BACKENDS(DeltaTest);

TEST(SoftplusTest, IsCloseToDoublePrecision) {
  for (int i = -200; i <= 300; ++i) {
    const float x = static_cast<float>(i) / 10;
    const double exact = std::log1p(std::exp(double{x}));
    EXPECT_NEAR(Softplus(x), exact, 3e-7 * exact) << x;
  }
}

}  // namespace
}  // namespace reprofarm
