// `block` arithmetic: its bound, its accuracy, and the same bits from every product kernel.
// attention_test.cc has what its attention shares with that of `ordered`.
#include "kernels/reference/block.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/devices.h"
#include "kernels/operation_runner.h"
#include "tests/kernels/products.h"
#include "tests/kernels/sequences.h"

namespace reprofarm {
namespace {

int64_t SumOfSquares(const std::vector<int32_t>& integers) {
  return std::inner_product(integers.begin(), integers.end(), integers.begin(), int64_t{0});
}

// Blocks whose elements are whole units of NormBound, so that the bound on their norm has no slack.
// Most elements are equal, so that in some of the blocks nearly all are rounded up.
std::vector<std::vector<float>> TightBlocks() {
  std::vector<std::vector<float>> blocks;
  for (const int spikes : {1, 2, 3}) {
    for (int rest = 1; rest < 2048; ++rest) {
      std::vector<float>& block = blocks.emplace_back(kBlockDepth, static_cast<float>(rest));
      std::fill_n(block.begin(), spikes, 2047.0F);
    }
  }
  return blocks;
}

int64_t LargestSumOfSquares(float limit) {
  int64_t largest = 0;
  for (const std::vector<float>& block : TightBlocks())
    largest = std::max(largest, SumOfSquares(reference::RoundByNorm(block, limit).integers));
  return largest;
}

TEST(BlockBoundTest, TightBlocksComeCloseToTheBoundAndStayWithinIt) {
  EXPECT_LE(LargestSumOfSquares(kBlockNorm), kExactSumBound);
  EXPECT_GT(LargestSumOfSquares(kBlockNorm), kExactSumBound * 995 / 1000);
}

// The sum of a block with itself then depends on its order in binary32, as it would between GPUs.
TEST(BlockBoundTest, ALooserNormGivesSumsThatAreNotExact) {
  const auto has_inexact_sum = [](float limit) {
    return std::ranges::any_of(TightBlocks(), [&](const std::vector<float>& block) {
      const std::vector<int32_t> integers = reference::RoundByNorm(block, limit).integers;
      float sum = 0;
      for (const int32_t it : integers)
        sum = Fma(static_cast<float>(it), static_cast<float>(it), sum);
      return static_cast<int64_t>(sum) != SumOfSquares(integers);
    });
  };
  EXPECT_FALSE(has_inexact_sum(kBlockNorm));
  EXPECT_TRUE(has_inexact_sum(kBlockNorm + 16));
}

TEST(BlockBoundTest, AnyBlockStaysWithinTheBoundAndFitsFp16) {
  Random random(1);
  for (int i = 0; i < 4000; ++i) {
    std::vector<float> block = random.Floats(random.Between(1, kBlockDepth), random.AnyValues());
    const auto exponent = static_cast<int>(random.Between(-130, 130));
    for (float& value : block) value = std::ldexp(value, exponent);
    const reference::ScaledIntegers rounded = reference::RoundByNorm(block);
    ASSERT_LE(SumOfSquares(rounded.integers), kExactSumBound);
    ASSERT_EQ(IsFinite(rounded.scale), std::ranges::all_of(block, IsFinite));
    for (const int32_t it : rounded.integers) ASSERT_TRUE(std::abs(it) <= 2048 || it % 2 == 0);
  }
}

TEST(BlockBoundTest, EqualWeightsTimesTheLargestValuesStayWithinTheBound) {
  for (int keys = 1; keys <= kBlockKeys; ++keys) {
    const int64_t weight = WeightRounding(static_cast<float>(keys)).Round(1);
    EXPECT_LE(keys * weight * ValueRounding(BitsOf(3.0F)).Round(3), kExactSumBound) << keys;
  }
}

TEST(BlockExpTest, IsWithinItsStatedError) {
  for (int i = 0; i <= 100 << 12; ++i) {
    const float t = static_cast<float>(-i) / (1 << 12);
    ASSERT_NEAR(CubicExp2(t) / std::exp2(double{t}), 1, 7.6e-5) << t;
  }
}

// The relative error of the last row of one head, and that which rounding the inputs and the
// outputs to BF16 would cause alone.
std::pair<double, double> ErrorsOfLastRow(const Sequences& sequence) {
  const std::unique_ptr<Backend> backend = OpenBackend("cpu");
  OperationRunner runner(*backend, "block");
  const Heads& heads = sequence.heads;
  AttentionInput input = runner.NewSequence(
      heads, {runner.NewArray(sequence.qkv), sequence.length, heads.QkvColumns()});
  input.scoring = sequence.scoring;
  runner.Run(HeadPreparation{input, {}});
  const Matrix out = runner.NewMatrix(1, heads.queries * heads.size);
  runner.Run(Attention{runner.LastRow(input, /*is_step=*/true), out});

  const auto narrow = [](double value) {
    return WidenBf16(NarrowToBf16(static_cast<float>(value)));
  };
  Sequences narrowed = sequence;
  std::ranges::transform(sequence.qkv, narrowed.qkv.begin(), narrow);
  double ours = 0;
  double bf16 = 0;
  double size = 0;
  for (int64_t head = 0; head < heads.queries; ++head) {
    const std::vector<double> exact = ExactAttention(sequence, sequence.length - 1, head);
    const std::vector<double> of_narrowed = ExactAttention(narrowed, sequence.length - 1, head);
    for (int64_t d = 0; d < heads.size; ++d) {
      ours += std::pow(out.data[(head * heads.size) + d] - exact[d], 2);
      bf16 += std::pow(narrow(of_narrowed[d]) - exact[d], 2);
      size += exact[d] * exact[d];
    }
  }
  std::cout << "relative error " << std::sqrt(ours / size) << "; BF16: " << std::sqrt(bf16 / size)
            << '\n';
  return {ours, bf16};
}

TEST(BlockAccuracyTest, AttentionIsAsCloseAsBf16WithOutlierChannelsInTheKeys) {
  Random random(2);
  Sequences sequence = MakeSequences(random, {.queries = 16, .keys = 1, .size = 128}, 1024);
  for (int64_t row = 0; row < sequence.length; ++row) {
    float* key = &sequence.qkv[(row * sequence.heads.QkvColumns()) + (16 * 128)];
    for (const auto& [channel, bias] :
         {std::pair(3, 310.0F), {50, -170.0F}, {77, 420.0F}, {120, 130.0F}})
      key[channel] += bias;
  }
  const auto [ours, bf16] = ErrorsOfLastRow(sequence);
  EXPECT_LT(ours, bf16);
}

TEST(BlockAccuracyTest, AttentionIsAsCloseAsBf16InALongCase) {
  Random random(3);
  const auto [ours, bf16] =
      ErrorsOfLastRow(MakeSequences(random, {.queries = 4, .keys = 1, .size = 128}, 32768));
  EXPECT_LT(ours, bf16);
}

class BlockTest : public BackendTest {};

TEST_P(BlockTest, ZerosAndNonFiniteRowsStayInTheirOwnOutputs) {
  Operands operands = DotOperands({0, 0, 1, NAN, 1, 2}, {1, 2, INFINITY, 1});
  operands.m = 3;
  operands.n = operands.k = 2;
  const std::vector<float> y = Multiply(backend(), operands, "block");
  const float nan = FloatFromBits(kCanonicalNanBits);
  EXPECT_TRUE(SameBits({y[2], y[3], y[4], y[5], y[7]}, {0, nan, nan, nan, nan}));
  EXPECT_NEAR(y[6], 5, 0.005);
}

REPROFARM_TEST_ON_ALL_BACKENDS(BlockTest);

class FastBlockTest : public BackendTest {
 protected:
  // On a GPU, each kernel is forced in turn, with few multiprocessors so that each has many tiles.
  void Compare(const std::vector<Operands>& all) {
    std::vector<std::vector<float>> expected;
    for (const Operands& operands : all) {
      expected.push_back(Multiply(reference(), operands, "block"));
      ASSERT_TRUE(SameBits(Multiply(backend(), operands, "block"), expected.back()))
          << operands.Describe();
    }
    if (!backend().info().is_gpu) return;
    for (const std::string& kernel : ListBlockKernels(GetParam())) {
      const auto forced =
          OpenCudaBackend(GetParam(), {.block_kernel = kernel, .multiprocessors = 4});
      for (size_t i = 0; i < all.size(); ++i) {
        ASSERT_TRUE(SameBits(Multiply(*forced, all[i], "block"), expected[i]))
            << kernel << ' ' << all[i].Describe();
      }
    }
  }
};

TEST_P(FastBlockTest, EqualsTheReferenceOnRaggedShapesAndAwkwardValues) {
  constexpr uint64_t kSeeds = 120;
  std::vector<Operands> all;
  all.reserve(kSeeds);
  for (uint64_t seed = 0; seed < kSeeds; ++seed) all.push_back(RaggedOperands(seed));
  Compare(all);
}

TEST_P(FastBlockTest, EqualsTheReferenceAtItsEdges) {
  Random random(4);
  Compare({MakeOperands(random, 0, 5, 5), MakeOperands(random, 5, 0, 5),
           MakeOperands(random, 3, 5, 0), MakeOperands(random, 1, 1, 1),
           MakeOperands(random, 1, 67, 9001), MakeOperands(random, 2200, 40, 130),
           WithEpilogue(random, MakeOperands(random, 261, 770, 641),
                        {.kind = Elementwise::Kind::kAdd})});
}

// Each row of x meets itself in w, so the diagonal has the largest sums that there can be.
TEST_P(FastBlockTest, EqualsTheReferenceWhereSumsAreAtTheirBound) {
  constexpr int64_t kRows = 128;
  const std::vector<std::vector<float>> blocks = TightBlocks();
  std::vector<std::pair<int64_t, size_t>> by_sum;
  by_sum.reserve(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i)
    by_sum.emplace_back(-SumOfSquares(reference::RoundByNorm(blocks[i]).integers), i);
  std::ranges::sort(by_sum);
  std::vector<float> x;
  for (int64_t row = 0; row < kRows; ++row)
    std::ranges::copy(blocks[by_sum[row].second], std::back_inserter(x));
  Operands operands = DotOperands(x, x);
  operands.m = operands.n = kRows;
  operands.k = kBlockDepth;
  Compare({operands});
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastBlockTest);

// A layer of a model, whose norm, attention and activation may each round the next product's x.
std::vector<float> RunLayer(Backend& backend, int64_t rows, int64_t hidden, Elementwise::Kind kind,
                            bool fuses) {
  constexpr Heads kHeads = {.queries = 6, .keys = 2, .size = 50};
  constexpr int64_t kUp = 1100;
  OperationRunner runner(backend, "block");
  const Buffer scratch = backend.Allocate(backend.BlockScratchBytes(rows, std::max(hidden, kUp)));
  void* rounded = fuses ? scratch.get() : nullptr;
  uint64_t stream = 0;
  const auto project = [&](const Matrix& x, int64_t n, const Elementwise& then = {}) {
    DeviceWeights stored(backend, DType::kBf16, n, x.columns);
    backend.Generate(Generator::For(1, ++stream, -3), stored.view());
    const DeviceWeights w = runner.multiplier().Prepare(std::move(stored));
    const Matrix y = runner.NewMatrix(x.rows, n);
    backend.BlockGemm({.x = x,
                       .w = w.view(),
                       .y = y,
                       .then = then,
                       .x_is_rounded = fuses,
                       .rounded = then.out.data == nullptr ? nullptr : rounded},
                      scratch.get());
    return y;
  };

  const Matrix x = runner.NewMatrix(rows + 2, hidden);
  backend.Generate(Generator::For(1, 0, 0), x.AsTensor());
  const Matrix normalized = runner.NewMatrix(rows, hidden);
  const float* bias = kind == Elementwise::Kind::kGate ? nullptr : x.Row(rows + 1);
  backend.Normalize(x.Rows(0, rows), {.gain = x.Row(rows), .bias = bias, .rounded = rounded},
                    normalized);
  AttentionInput input = runner.NewSequence(kHeads, project(normalized, kHeads.QkvColumns()));
  backend.PrepareHeads(input, {});
  if (kind == Elementwise::Kind::kActivate) input = runner.LastRow(input, /*is_step=*/true);
  input.rounded = rounded;
  const Matrix attended = runner.NewMatrix(input.qkv.rows, kHeads.queries * kHeads.size);
  backend.BlockAttend(input, attended);
  Elementwise activation{.kind = kind};
  activation.out = runner.NewMatrix(attended.rows, kUp / activation.Arity());
  project(attended, kUp, activation);
  return Download(backend, project(activation.out, 40));
}

class FusedRoundingTest : public BackendTest {};

TEST_P(FusedRoundingTest, ChangesNoBitAtItsEdges) {
  for (const auto& [rows, hidden] : {std::pair(1, 70), {9, 8193}, {131, 577}}) {
    for (const Elementwise::Kind kind : {Elementwise::Kind::kGate, Elementwise::Kind::kActivate}) {
      EXPECT_TRUE(SameBits(RunLayer(backend(), rows, hidden, kind, /*fuses=*/true),
                           RunLayer(reference(), rows, hidden, kind, /*fuses=*/false)))
          << rows;
    }
  }
}

REPROFARM_TEST_ON_FAST_BACKENDS(FusedRoundingTest);

}  // namespace
}  // namespace reprofarm
