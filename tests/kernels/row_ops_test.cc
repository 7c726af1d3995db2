#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "kernels/memory.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

DeviceMatrix Upload(Backend& backend, const std::vector<float>& values, int64_t rows) {
  DeviceMatrix matrix(backend, rows, std::ssize(values) / rows);
  matrix.Upload(values);
  return matrix;
}

std::vector<float> Normalize(Backend& backend, const std::vector<float>& x,
                             const std::vector<float>& gain, const std::vector<float>& bias = {}) {
  const int64_t rows = std::ssize(x) / std::ssize(gain);
  const DeviceMatrix out(backend, rows, std::ssize(gain));
  const DeviceArray<float> gains(backend, gain);
  const DeviceArray<float> biases(backend, bias);
  backend.Normalize(
      Upload(backend, x, rows).view(),
      {.gain = gains.data(), .bias = bias.empty() ? nullptr : biases.data(), .epsilon = 1e-5F},
      out.view());
  return out.Download();
}

// The output starts out as `before`, or else poisoned.
std::vector<float> Apply(Backend& backend, Elementwise operation, const std::vector<float>& y,
                         int64_t rows = 1, std::span<const float> before = {}) {
  DeviceMatrix out(backend, rows, std::ssize(y) / rows / operation.Arity());
  if (!before.empty()) out.Upload(before.first(out.view().Elements()));
  operation.out = out.view();
  backend.Apply(Upload(backend, y, rows).view(), operation);
  return out.Download();
}

std::vector<float> Convert(Backend& backend, const std::vector<std::byte>& elements, DType from,
                           DType to) {
  const int64_t count = std::ssize(elements) / ElementBytes(from);
  const DeviceArray<std::byte> source(backend, elements);
  const DeviceWeights converted(backend, Tensor::RowMajor(nullptr, to, 1, count));
  backend.Repack(Tensor::RowMajor(source.data(), from, 1, count), converted.view());
  const DeviceMatrix out(backend, 1, count);
  backend.Gather(converted.view(), DeviceArray<int32_t>(backend, std::vector{0}).data(),
                 out.view());
  return out.Download();
}

std::vector<int32_t> Argmax(Backend& backend, const std::vector<float>& values, int64_t rows = 1) {
  return backend.Argmax(Upload(backend, values, rows).view());
}

uint64_t Fingerprint(Backend& backend, const std::vector<float>& row) {
  return backend.FingerprintRows(Upload(backend, row, 1).view().AsTensor()).front();
}

// Generates weights, and reads them back through Gather in the given order.
std::vector<float> GenerateAndGather(Backend& backend, DType dtype,
                                     const std::vector<int32_t>& order, int64_t columns) {
  const DeviceWeights weights(backend, dtype, 70, columns);
  backend.Generate(Generator::For(3, 1, -2), weights.view().Rows(0, 35, 2));
  backend.Generate(Generator::For(3, 2, -2), weights.view().Rows(1, 35, 2));
  const DeviceMatrix out(backend, std::ssize(order), columns);
  backend.Gather(weights.view(), DeviceArray<int32_t>(backend, order).data(), out.view());
  return out.Download();
}

class RowOpsTest : public BackendTest {};

TEST_P(RowOpsTest, ANormOfPartsIsThatOfEachAloneAndLeavesTheRest) {
  Random random(20);
  for (const int64_t width : {6, 300, 4200}) {
    const std::vector<float> gain = random.Floats(width);
    const std::vector<float> row = random.Floats((2 * width) + 8);
    std::vector<float> expected = row;
    std::ranges::copy(Normalize(reference(), {&row[3], &row[3 + (2 * width)]}, gain), &expected[3]);
    const DeviceMatrix x = Upload(backend(), row, 1);
    const DeviceArray<float> gains(backend(), gain);
    backend().Normalize(
        x.view(), {.gain = gains.data(), .epsilon = 1e-5F, .width = width, .first = 3, .parts = 2},
        x.view());
    EXPECT_TRUE(SameBits(x.Download(), expected)) << width;
  }
}

TEST_P(RowOpsTest, TheGatesOfOutputsAndOfGptOssEqualTheReference) {
  using enum Elementwise::Kind;
  Random random(21);
  for (const Elementwise::Kind kind : {kClampedGate, kTimesActivated, kTimesSigmoid}) {
    for (const Values values :
         {Values::kOrdinary, Values::kWide, Values::kSubnormal, Values::kNonFinite}) {
      const Elementwise operation{.kind = kind,
                                  .constant = 0.8F,
                                  .activation = random.AnyElementwise().activation,
                                  .steepness = 1.702F};
      const std::vector<float> y = random.Floats(606, values);
      const std::vector<float> before = random.Floats(606, values);
      EXPECT_TRUE(SameBits(Apply(backend(), operation, y, 3, before),
                           Apply(reference(), operation, y, 3, before)));
    }
  }
}

TEST_P(RowOpsTest, RmsNormIsCloseToDoublePrecision) {
  Random random(1);
  const std::vector<float> x = random.Floats(1000);
  const std::vector<float> gain = random.Floats(1000);
  double squares = 0;
  for (const double value : x) squares += value * value;
  const std::vector<float> out = Normalize(backend(), x, gain);
  for (size_t i = 0; i < x.size(); ++i) {
    const double expected = x[i] / std::sqrt((squares / 1000) + 1e-5) * gain[i];
    ASSERT_NEAR(out[i], expected, 4e-7 * std::abs(expected));
  }
}

TEST_P(RowOpsTest, LayerNormIsCloseToDoublePrecisionFarFromZero) {
  Random random(5);
  std::vector<float> x = random.Floats(5000);
  for (float& value : x) value += 100;
  const std::vector<float> gain = random.Floats(5000);
  const std::vector<float> bias = random.Floats(5000);
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / 5000;
  double squares = 0;
  for (const double value : x) squares += (value - mean) * (value - mean);
  const std::vector<float> out = Normalize(backend(), x, gain, bias);
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_NEAR(out[i], ((x[i] - mean) / std::sqrt((squares / 5000) + 1e-5) * gain[i]) + bias[i],
                4e-5);
  }
}

TEST_P(RowOpsTest, ActivationsAndCapsAreCloseToDoublePrecision) {
  using enum Elementwise::Kind;
  const std::vector<float> y = Random(2).Floats(2000);
  const std::vector<float> gated = Apply(backend(), {.kind = kGate}, y);
  const std::vector<float> gelu =
      Apply(backend(), {.kind = kActivate, .activation = Activation::kGelu}, y);
  const std::vector<float> capped = Apply(backend(), {.kind = kCap, .constant = 3}, y);
  for (size_t i = 0; i < gated.size(); ++i) {
    const double x = y[2 * i];
    const double silu = x / (1 + std::exp(-x));
    ASSERT_NEAR(gated[i], silu * y[(2 * i) + 1], 4e-7 * std::abs(gated[i]));
    const double inner = std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x));
    ASSERT_NEAR(gelu[2 * i], 0.5 * x * (1 + std::tanh(inner)), 3e-7 * std::abs(x));
    ASSERT_NEAR(capped[2 * i], 3 * std::tanh(x / 3), 4e-7 * std::abs(x));
  }
}

TEST_P(RowOpsTest, OneRowCanBeAddedToMany) {
  const DeviceMatrix out = Upload(backend(), {1, 2, 3, 4}, 2);
  backend().Apply(Upload(backend(), {10, 20}, 1).view(),
                  {.kind = Elementwise::Kind::kAdd, .out = out.view()});
  EXPECT_EQ(out.Download(), (std::vector<float>{11, 22, 13, 24}));
}

TEST_P(RowOpsTest, NarrowingToBf16RoundsToNearestEven) {
  const std::vector<float> wide = {0x1.01p0F, 0x1.03p0F, -0x1.0101p0F, 0x1.ffp127F};
  const auto bytes = std::as_bytes(std::span(wide));
  EXPECT_EQ(Convert(backend(), {bytes.begin(), bytes.end()}, DType::kF32, DType::kBf16),
            (std::vector<float>{1.0F, 0x1.04p0F, -0x1.02p0F, INFINITY}));
}

TEST_P(RowOpsTest, ArgmaxTakesTheLowestIndexAmongEquals) {
  std::vector<float> row(5000, -1.0F);
  row[4100] = row[700] = 3.0F;
  EXPECT_EQ(Argmax(backend(), row), std::vector<int32_t>{700});
  EXPECT_EQ(Argmax(backend(), {-1.0F, -0.0F, 0.0F}), std::vector<int32_t>{1});
  EXPECT_EQ(Argmax(backend(), {-3.0F, -2.0F, -4.0F}), std::vector<int32_t>{1});
  EXPECT_EQ(Argmax(backend(), {0.0F, 0x1p-149F}), std::vector<int32_t>{1});
}

TEST_P(RowOpsTest, ArgmaxRefusesRowsThatAreNotFinite) {
  EXPECT_EQ(Argmax(backend(), {1.0F, NAN, 1.0F, -INFINITY, INFINITY, 1.0F, 1.0F, 2.0F}, 4),
            (std::vector<int32_t>{kNonFiniteRow, kNonFiniteRow, kNonFiniteRow, 1}));
}

TEST_P(RowOpsTest, FingerprintChangesWithAnyFlipPairOfFlipsOrSwap) {
  const std::vector<float> row = Random(3).Floats(12);
  std::set<uint64_t> seen = {Fingerprint(backend(), row)};
  for (size_t i = 0; i < row.size(); ++i) {
    for (int bit = 0; bit < 32; ++bit) {
      std::vector<float> changed = row;
      changed[i] = FloatFromBits(BitsOf(row[i]) ^ (1U << bit));
      EXPECT_TRUE(seen.insert(Fingerprint(backend(), changed)).second);
    }
    for (size_t j = 0; j < i; ++j) {
      std::vector<float> negated = row;
      negated[i] = -row[i];
      negated[j] = -row[j];
      EXPECT_TRUE(seen.insert(Fingerprint(backend(), negated)).second);
      std::vector<float> swapped = row;
      std::swap(swapped[i], swapped[j]);
      EXPECT_TRUE(seen.insert(Fingerprint(backend(), swapped)).second);
    }
  }
}

TEST_P(RowOpsTest, GeneratedValuesFillTheirRangeAndTheirSignificands) {
  uint32_t bits_seen = 0;
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (const float value : GenerateAndGather(backend(), dtype, {0, 69}, 500)) {
      ASSERT_GE(std::abs(value), 0x1p-6F);
      ASSERT_LT(std::abs(value), 0x1p-2F);
      bits_seen |= BitsOf(value);
    }
  }
  EXPECT_EQ(bits_seen & 0x807FFFFF, 0x807FFFFF);
}

REPROFARM_TEST_ON_ALL_BACKENDS(RowOpsTest);

class FastRowOpsTest : public BackendTest {};

TEST_P(FastRowOpsTest, EqualTheReference) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t rows = random.OneOf({1, 2, 7, 255, 256, 257});
    const int64_t columns = random.Between(1, rows > 7 ? 300 : 9000);
    const std::vector<float> a = random.Floats(2 * rows * columns, random.AnyValues());
    const std::vector<float> b = random.Floats(2 * rows * columns, random.AnyValues());
    const std::vector<float> gain = random.Floats(columns);
    const std::vector<float> bias = random.Floats(random.Between(0, 1) * columns);
    ASSERT_TRUE(
        SameBits(Normalize(backend(), a, gain, bias), Normalize(reference(), a, gain, bias)));
    const Elementwise operation = random.AnyElementwise();
    ASSERT_TRUE(SameBits(Apply(backend(), operation, a, rows, b),
                         Apply(reference(), operation, a, rows, b)));
    ASSERT_EQ(Argmax(backend(), a, rows), Argmax(reference(), a, rows));
    ASSERT_EQ(Fingerprint(backend(), a), Fingerprint(reference(), a));
  }
}

TEST_P(FastRowOpsTest, ActivationsAndCapsEqualTheReferenceAcrossAllExponents) {
  using enum Elementwise::Kind;
  std::vector<float> y(int64_t{1} << 20);
  for (uint32_t i = 0; i < y.size(); ++i) y[i] = FloatFromBits(i * 4097);
  for (const Elementwise& operation : {Elementwise{.kind = kActivate},
                                       {.kind = kActivate, .activation = Activation::kGelu},
                                       {.kind = kCap, .constant = 50}}) {
    EXPECT_TRUE(SameBits(Apply(backend(), operation, y), Apply(reference(), operation, y)));
  }
}

TEST_P(FastRowOpsTest, ConversionsEqualTheReference) {
  Random random(6);
  for (const int64_t count : {1, 4, 1027, 4100, 70'000}) {
    for (const DType from : {DType::kF32, DType::kBf16, DType::kF16}) {
      const std::vector<std::byte> elements = random.Elements(from, count, random.AnyValues());
      for (const DType to : {DType::kF32, DType::kBf16}) {
        ASSERT_TRUE(SameBits(Convert(backend(), elements, from, to),
                             Convert(reference(), elements, from, to)));
      }
    }
  }
}

TEST_P(FastRowOpsTest, PackedWeightsReadAndFingerprintLikePlainOnes) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    const std::vector<int32_t> order = {69, 0, 32, 33, 31, 0};
    EXPECT_TRUE(SameBits(GenerateAndGather(backend(), dtype, order, 131),
                         GenerateAndGather(reference(), dtype, order, 131)));

    const std::vector<std::byte> rows = Random(4).Elements(dtype, 24'040, Values::kNonFinite);
    const auto fingerprints = [&](Backend& on) {
      const DeviceWeights weights(on, dtype, 45, 601);
      UploadRows(on, rows, weights.view().Rows(5, 40));
      return on.FingerprintRows(weights.view());
    };
    EXPECT_EQ(fingerprints(backend()), fingerprints(reference()));
  }
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastRowOpsTest);

}  // namespace
}  // namespace reprofarm
