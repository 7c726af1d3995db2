#include "kernels/math/integer.h"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/runtime/cuda_backend.h"
#include "kernels/multiplier.h"
#include "tests/kernels/products.h"

namespace reprofarm {
namespace {

// More than any kernel has in the accumulators of one output.
constexpr int kAccumulatorBits = 6 * 32;

std::vector<float> MultiplyIntegers(Backend& backend, const Operands& operands) {
  return Multiply(backend, operands, "integer");
}

float Dot(Backend& backend, const std::vector<float>& x, const std::vector<float>& w) {
  return MultiplyIntegers(backend, DotOperands(x, w))[1];
}

// Gaussian, with BF16 weights and no bias.
Operands PlainOperands(Random& random, int64_t m, int64_t n, int64_t k) {
  return {.m = m,
          .n = n,
          .k = k,
          .dtype = DType::kBf16,
          .x = random.Floats(m * k),
          .w = random.Elements(DType::kBf16, n * k, Values::kOrdinary)};
}

// The rows that fail the self-check. `flip` gives all of the check but its residuals.
std::vector<int64_t> FailingRows(Backend& backend, const Operands& operands, SelfCheck flip = {}) {
  const DeviceArray<uint64_t> device_residuals(backend, operands.m);
  flip.residuals = device_residuals.data();
  Multiply(backend, operands, "integer", flip);
  const std::vector<uint64_t> residuals = device_residuals.Download();
  std::vector<int64_t> rows;
  for (int64_t m = 0; m < operands.m; ++m) {
    if (residuals[m] != 0) rows.push_back(m);
  }
  return rows;
}

void ExpectEveryFlipIsCaught(Backend& backend, Random& random, const Operands& operands) {
  for (int bit = 0; bit < kAccumulatorBits; ++bit) {
    const SelfCheck flip{.flip_m = random.Between(0, operands.m - 1),
                         .flip_n = random.Between(0, operands.n - 1),
                         .flip_bit = bit};
    ASSERT_EQ(FailingRows(backend, operands, flip), std::vector{flip.flip_m})
        << "bit " << bit << " of column " << flip.flip_n << ": " << operands.Describe();
  }
}

// With every digit of both operands at or near -128, so that partial sums grow as fast as they can.
Operands HeaviestOperands(int64_t k) {
  return DotOperands(std::vector(k, -(126 * 65536.0F) - 0x8080),
                     std::vector(k, -(126 * 256.0F) - 0x80));
}

class IntegerTest : public BackendTest {};

TEST_P(IntegerTest, RoundsEachRowToItsOwnGridWithTiesToEven) {
  // Beside 127 * 2^8, the grid of w is 1. Beside anything larger it is 2.
  EXPECT_EQ(Dot(backend(), {0, 1}, {32512, 2.5F}), 2.0F);
  EXPECT_EQ(Dot(backend(), {0, 1}, {32512, -3.5F}), -4.0F);
  EXPECT_EQ(Dot(backend(), {0, 1}, {32512, 3}), 3.0F);
  EXPECT_EQ(Dot(backend(), {0, 1}, {std::nextafter(32512.0F, INFINITY), 3}), 4.0F);
  EXPECT_EQ(Dot(backend(), {127 * 65536, 5.5F}, {0, 1}), 6.0F);
  EXPECT_EQ(Dot(backend(), {-(127 * 65536) - 1, 5}, {0, 1}), 4.0F);
}

TEST_P(IntegerTest, SumsExactlyAndRoundsOnce) {
  EXPECT_EQ(Dot(backend(), {0x1p22F, 1, -0x1p22F}, {0x1p14F, 1, 0x1p14F}), 1.0F);
  // 2^36 + 2^12 is a tie, which the last term breaks.
  EXPECT_EQ(Dot(backend(), {0x1p22F, 0x1p12F, 0}, {0x1p14F, 1, 1}), 0x1p36F);
  EXPECT_EQ(Dot(backend(), {0x1p22F, 0x1p12F, 1}, {0x1p14F, 1, 1}), 0x1.000002p36F);
  // 2^-150 + 2^-186 would be a tie, and zero, if it were first rounded to 24 bits.
  EXPECT_EQ(Dot(backend(), {0x1p-100F, 0x1p-122F}, {0x1p-50F, 0x1p-64F}), 0x1p-149F);
}

TEST_P(IntegerTest, KeepsSubnormalsAndOverflowsToInfinity) {
  EXPECT_EQ(Dot(backend(), {0x1p-149F, 0x3p-149F}, {1, 2}), 0x7p-149F);
  EXPECT_EQ(Dot(backend(), {0x1p127F}, {0x3p-149F}), 0x3p-22F);
  EXPECT_EQ(BitsOf(Dot(backend(), {-0x1p-149F}, {0x1p-149F})), kSignBit);
  EXPECT_EQ(Dot(backend(), {0x1p127F}, {-0x1p127F}), -INFINITY);
  EXPECT_EQ(Dot(backend(), {0x1p127F, 0x1p127F}, {0x1p127F, -0x1p127F}), 0.0F);
}

TEST_P(IntegerTest, GivesPositiveZeroForZeroRowsAndNanForRowsThatAreNotFinite) {
  EXPECT_EQ(BitsOf(Dot(backend(), {-0.0F, 0}, {1, 1})), 0U);
  EXPECT_EQ(BitsOf(Dot(backend(), {}, {})), 0U);
  EXPECT_EQ(BitsOf(Dot(backend(), {INFINITY, 1}, {1, 1})), kCanonicalNanBits);
  EXPECT_EQ(BitsOf(Dot(backend(), {0, 0}, {1, -NAN})), kCanonicalNanBits);
}

TEST_P(IntegerTest, SumsBeyondWhatThirtyTwoBitsHold) {
  for (const int64_t k : {65'472, 65'536, 300'001}) {
    const Operands operands = HeaviestOperands(k);
    const int64_t sum = k * ((126 * 65536) + 0x8080) * ((126 * 256) + 0x80);
    EXPECT_EQ(MultiplyIntegers(backend(), operands)[1], static_cast<float>(sum)) << k;
    EXPECT_TRUE(FailingRows(backend(), operands).empty()) << k;
  }
}

TEST_P(IntegerTest, RefusesADepthThatSixtyFourBitsCouldNotHold) {
  const auto multiplier = OpenMultiplier(backend(), "integer");
  const auto prepare = [&](int64_t k) {
    return multiplier->PreparedShape(WeightShape(backend(), DType::kBf16, 1, k));
  };
  EXPECT_EQ(prepare(kMaxIntegerDepth).columns, kMaxIntegerDepth);
  EXPECT_THROW(prepare(kMaxIntegerDepth + 1), Error);
}

TEST_P(IntegerTest, WeightsTakeTwoBytesEach) {
  const Tensor stored = WeightShape(backend(), DType::kF32, 4096, 4096);
  const int64_t bytes = OpenMultiplier(backend(), "integer")->PreparedShape(stored).StoredBytes();
  EXPECT_EQ(bytes, (2 * 4096 * 4096) + (12 * 4096));
}

TEST_P(IntegerTest, GivesTheSameBitsWithTheColumnsShuffled) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Operands operands = RaggedOperands(seed);
    Operands shuffled = operands;
    Random random(seed);
    const int64_t width = ElementBytes(operands.dtype);
    for (int64_t k = 1; k < operands.k; ++k) {
      const int64_t other = random.Between(0, k);
      for (int64_t m = 0; m < operands.m; ++m)
        std::swap(shuffled.x[(m * operands.k) + k], shuffled.x[(m * operands.k) + other]);
      for (int64_t n = 0; n < operands.n; ++n) {
        std::byte* row = &shuffled.w[n * operands.k * width];
        if (other != k)
          std::swap_ranges(row + (k * width), row + ((k + 1) * width), row + (other * width));
      }
    }
    ASSERT_TRUE(
        SameBits(MultiplyIntegers(backend(), shuffled), MultiplyIntegers(backend(), operands)))
        << "seed " << seed;
  }
}

TEST_P(IntegerTest, GivesARowTheSameBitsInAnyBatch) {
  Random random(6);
  const Operands all = MakeOperands(random, 130, 70, 1100);
  const std::vector<float> expected = MultiplyIntegers(backend(), all);
  for (const int64_t m : {1, 7, 9, 20, 33, 65}) {
    Operands last = all;
    last.m = m;
    last.x.erase(last.x.begin(), last.x.end() - (m * all.k));
    const std::vector<float> y = MultiplyIntegers(backend(), last);
    EXPECT_TRUE(SameBits({y.begin() + all.n, y.end()},
                         {expected.end() - ((m + 1) * all.n), expected.end()}))
        << m;
  }
}

TEST_P(IntegerTest, IsCloseToBinary64AlsoWithOutliersInX) {
  Random random(7);
  Operands operands = PlainOperands(random, 8, 256, 4096);
  const Tensor w = Tensor::RowMajor(operands.w.data(), operands.dtype, operands.n, operands.k);
  for (const float outlier : {1.0F, 1000.0F}) {
    for (int64_t m = 0; m < operands.m; ++m) {
      for (const int64_t k : {5, 1234, 4000}) operands.x[(m * operands.k) + k] *= outlier;
    }
    const std::vector<float> y = MultiplyIntegers(backend(), operands);
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < operands.m * operands.n; ++i) {
      double exact = 0;
      for (int64_t k = 0; k < operands.k; ++k) {
        exact += double{operands.x[(i / operands.n * operands.k) + k]} * w.Load(i % operands.n, k);
      }
      errors += std::pow(y[operands.n + i] - exact, 2);
      squares += exact * exact;
    }
    EXPECT_LT(std::sqrt(errors / squares), 3e-5) << outlier;
  }
}

TEST_P(IntegerTest, TheSelfCheckRaisesNothingOnCleanProducts) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    ASSERT_TRUE(FailingRows(backend(), RaggedOperands(seed)).empty()) << "seed " << seed;
  }
}

TEST_P(IntegerTest, TheSelfCheckCatchesEveryFlippedBit) {
  Random random(8);
  ExpectEveryFlipIsCaught(backend(), random, PlainOperands(random, 13, 70, 100));
}

TEST_P(IntegerTest, TheSelfCheckCatchesAWeightThatChangedInMemory) {
  const auto multiplier = OpenMultiplier(backend(), "integer");
  DeviceWeights stored(backend(), DType::kBf16, 40, 90);
  backend().Generate(Generator::For(1, 1, 0), stored.view());
  const DeviceWeights w = multiplier->Prepare(std::move(stored));
  const std::vector<uint64_t> fingerprints = backend().FingerprintRows(w.view());
  std::byte first{};
  backend().Download(w.view().data, {&first, 1});
  first ^= std::byte{1};
  backend().Upload({&first, 1}, w.view().data);

  const DeviceMatrix x(backend(), 1, 90);
  backend().Generate(Generator::For(1, 0, 0), x.view().AsTensor());
  const DeviceMatrix y(backend(), 1, 40);
  const DeviceArray<uint64_t> residual(backend(), std::vector<uint64_t>{0});
  const Buffer scratch = backend().Allocate(multiplier->ScratchBytes(w.view(), 1));
  multiplier->Multiply(
      {.x = x.view(), .w = w.view(), .y = y.view(), .check = {.residuals = residual.data()}},
      scratch.get());
  EXPECT_NE(residual.Download()[0], 0U);
  EXPECT_NE(backend().FingerprintRows(w.view()), fingerprints);
}

REPROFARM_TEST_ON_ALL_BACKENDS(IntegerTest);

class FastIntegerTest : public BackendTest {};

TEST_P(FastIntegerTest, EqualsTheReferenceOnRaggedShapesAndAwkwardValues) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Operands operands = RaggedOperands(seed);
    ASSERT_TRUE(
        SameBits(MultiplyIntegers(backend(), operands), MultiplyIntegers(reference(), operands)))
        << "seed " << seed << ": " << operands.Describe();
  }
}

TEST_P(FastIntegerTest, EqualsTheReferenceOnExtremeAspectRatios) {
  Random random(2);
  for (const Operands& operands :
       {MakeOperands(random, 70'001, 2, 2), MakeOperands(random, 2, 70'001, 3),
        MakeOperands(random, 1, 3, 70'001), MakeOperands(random, 0, 3, 5),
        MakeOperands(random, 3, 0, 5)}) {
    EXPECT_TRUE(
        SameBits(MultiplyIntegers(backend(), operands), MultiplyIntegers(reference(), operands)))
        << operands.Describe();
  }
}

TEST_P(FastIntegerTest, RoundedWeightsHaveTheReferencesFingerprints) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Operands operands = RaggedOperands(seed);
    const auto fingerprints = [&](Backend& on) {
      DeviceWeights stored(on, operands.dtype, operands.n, operands.k);
      UploadRows(on, operands.w, stored.view());
      return on.FingerprintRows(OpenMultiplier(on, "integer")->Prepare(std::move(stored)).view());
    };
    ASSERT_EQ(fingerprints(backend()), fingerprints(reference())) << "seed " << seed;
  }
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastIntegerTest);

class CudaIntegerTest : public BackendTest {
 protected:
  // With every kernel: on so few multiprocessors that a block takes many tiles, and with K split.
  void ForEachPlan(const std::function<void(Backend&)>& check) {
    for (const std::string& kernel : ListIntegerKernels(GetParam())) {
      for (const auto& [multiprocessors, splits] : {std::pair(3, 1), {0, 3}}) {
        SCOPED_TRACE(Cat(kernel, " with ", splits, " splits"));
        check(*OpenCudaBackend(GetParam(), {.integer_kernel = kernel,
                                            .integer_splits = splits,
                                            .multiprocessors = multiprocessors}));
      }
    }
  }

  void CheckEveryPlan(const std::vector<Operands>& products) {
    std::vector<std::vector<float>> expected;
    expected.reserve(products.size());
    for (const Operands& operands : products)
      expected.push_back(MultiplyIntegers(reference(), operands));
    ForEachPlan([&](Backend& forced) {
      for (size_t i = 0; i < products.size(); ++i) {
        ASSERT_TRUE(SameBits(MultiplyIntegers(forced, products[i]), expected[i]))
            << "product " << i << ": " << products[i].Describe();
        ASSERT_TRUE(FailingRows(forced, products[i]).empty()) << "product " << i;
      }
    });
  }
};

TEST_P(CudaIntegerTest, EveryKernelEqualsTheReferenceOnRaggedShapes) {
  std::vector<Operands> products;
  for (uint64_t seed = 1000; seed < 1100; ++seed) products.push_back(RaggedOperands(seed));
  CheckEveryPlan(products);
}

// Several bands of tiles, many turns of the ring, and a K that takes several launches.
TEST_P(CudaIntegerTest, EveryKernelEqualsTheReferenceOnLargeProducts) {
  Random random(3);
  CheckEveryPlan({PlainOperands(random, 1200, 300, 200), PlainOperands(random, 70, 700, 3100),
                  PlainOperands(random, 9, 400, 66'000), HeaviestOperands(65'472),
                  HeaviestOperands(2 * 65'472), HeaviestOperands(1'000'000)});
}

// Small enough to run under compute-sanitizer.
TEST_P(CudaIntegerTest, EveryKernelEqualsTheReferenceAtItsEdges) {
  Random random(4);
  using enum Elementwise::Kind;
  std::vector<Operands> products = {MakeOperands(random, 3, 530, 1101),
                                    MakeOperands(random, 1, 1, 1)};
  for (const Elementwise::Kind kind : {kGate, kAdd}) {
    products.push_back(WithEpilogue(random, PlainOperands(random, 9, 68, 132), {.kind = kind}));
    products.back().y_is_scratch = true;
  }
  CheckEveryPlan(products);
}

TEST_P(CudaIntegerTest, TheSelfCheckCatchesEveryFlippedBitInEveryKernel) {
  Random random(9);
  const Operands operands = PlainOperands(random, 70, 150, 200);
  ForEachPlan([&](Backend& forced) { ExpectEveryFlipIsCaught(forced, random, operands); });
}

REPROFARM_TEST_ON(CudaIntegerTest, "cuda:0");

TEST(RoundSumTest, RoundsOnceWhereBinary64WouldRoundFirst) {
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 36);
  for (const int64_t sign : {1, -1}) {
    const auto unit = static_cast<float>(sign);
    EXPECT_EQ(RoundSum(sign * (tie - 1), -60), unit);
    EXPECT_EQ(RoundSum(sign * tie, -60), unit);
    EXPECT_EQ(RoundSum(sign * (tie + 1), -60), unit * 0x1.000002p0F);
  }
}

TEST(RoundSumTest, TheOrdinaryWayAgreesWhereItServes) {
  Random random(10);
  for (int i = 0; i < 200'000; ++i) {
    const int64_t sum = static_cast<int64_t>(Mix(i)) >> random.Between(0, 63);
    const auto exponent = static_cast<int32_t>(random.Between(-140, 140));
    if (!IsOrdinaryExponent(exponent)) continue;
    ASSERT_EQ(BitsOf(RoundOrdinarySum(sum, exponent)), BitsOf(RoundSum(sum, exponent))) << sum;
  }
}

}  // namespace
}  // namespace reprofarm
