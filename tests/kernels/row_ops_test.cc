#include <cmath>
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

std::vector<float> RmsNorm(Backend& backend, const std::vector<float>& x,
                           const std::vector<float>& gain) {
  const int64_t rows = std::ssize(x) / std::ssize(gain);
  const DeviceMatrix out(backend, rows, std::ssize(gain));
  backend.RmsNorm(Upload(backend, x, rows).view(), DeviceArray<float>(backend, gain).data(), 1e-5F,
                  out.view());
  return out.Download();
}

std::vector<float> SwiGlu(Backend& backend, const std::vector<float>& gate_up, int64_t rows) {
  const DeviceMatrix out(backend, rows, std::ssize(gate_up) / rows / 2);
  backend.SwiGlu(Upload(backend, gate_up, rows).view(), out.view());
  return out.Download();
}

std::vector<float> Add(Backend& backend, const std::vector<float>& a, const std::vector<float>& b) {
  const DeviceMatrix sum = Upload(backend, a, 1);
  backend.Add(Upload(backend, b, 1).view(), sum.view());
  return sum.Download();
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
  backend.Generate(Generator::For(3, 1, -2), weights.view().Rows(0, 33));
  backend.Generate(Generator::For(3, 2, -2), weights.view().Rows(33, 37));
  const DeviceMatrix out(backend, std::ssize(order), columns);
  backend.Gather(weights.view(), DeviceArray<int32_t>(backend, order).data(), out.view());
  return out.Download();
}

class RowOpsTest : public BackendTest {};

TEST_P(RowOpsTest, RmsNormIsCloseToDoublePrecision) {
  Random random(1);
  const std::vector<float> x = random.Floats(1000);
  const std::vector<float> gain = random.Floats(1000);
  double squares = 0;
  for (const double value : x) squares += value * value;
  const std::vector<float> out = RmsNorm(backend(), x, gain);
  for (size_t i = 0; i < x.size(); ++i) {
    const double expected = x[i] / std::sqrt((squares / 1000) + 1e-5) * gain[i];
    ASSERT_NEAR(out[i], expected, 4e-7 * std::abs(expected));
  }
}

TEST_P(RowOpsTest, SwiGluIsCloseToDoublePrecision) {
  const std::vector<float> gate_up = Random(2).Floats(2000);
  const std::vector<float> out = SwiGlu(backend(), gate_up, 1);
  for (size_t i = 0; i < out.size(); ++i) {
    const double gate = gate_up[i];
    const double expected = gate / (1 + std::exp(-gate)) * gate_up[1000 + i];
    ASSERT_NEAR(out[i], expected, 4e-7 * std::abs(expected));
  }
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
    const int64_t columns = random.Between(1, rows > 7 ? 300 : 3000);
    const std::vector<float> a = random.Floats(2 * rows * columns, random.AnyValues());
    const std::vector<float> b = random.Floats(2 * rows * columns, random.AnyValues());
    const std::vector<float> gain = random.Floats(columns);
    ASSERT_TRUE(SameBits(RmsNorm(backend(), a, gain), RmsNorm(reference(), a, gain)));
    ASSERT_TRUE(SameBits(SwiGlu(backend(), a, rows), SwiGlu(reference(), a, rows)));
    ASSERT_TRUE(SameBits(Add(backend(), a, b), Add(reference(), a, b)));
    ASSERT_EQ(Argmax(backend(), a, rows), Argmax(reference(), a, rows));
    ASSERT_EQ(Fingerprint(backend(), a), Fingerprint(reference(), a));
  }
}

TEST_P(FastRowOpsTest, SwiGluEqualsTheReferenceAcrossAllExponents) {
  constexpr int64_t kCount = int64_t{1} << 20;
  std::vector<float> gate_up(2 * kCount, 1.0F);
  for (uint32_t i = 0; i < kCount; ++i) gate_up[i] = FloatFromBits(i * 4097);
  EXPECT_TRUE(SameBits(SwiGlu(backend(), gate_up, 1), SwiGlu(reference(), gate_up, 1)));
}

TEST_P(FastRowOpsTest, PackedWeightsReadAndFingerprintLikePlainOnes) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    const std::vector<int32_t> order = {69, 0, 32, 33, 31, 0};
    EXPECT_TRUE(SameBits(GenerateAndGather(backend(), dtype, order, 131),
                         GenerateAndGather(reference(), dtype, order, 131)));

    const std::vector<std::byte> rows = Random(4).Elements(dtype, 24'040, Values::kNonFinite);
    const auto fingerprints = [&](Backend& on) {
      DeviceWeights weights(on, dtype, 45, 601);
      weights.UploadRows(5, rows);
      return on.FingerprintRows(weights.view());
    };
    EXPECT_EQ(fingerprints(backend()), fingerprints(reference()));
  }
}

REPROFARM_TEST_ON(FastRowOpsTest, "cpu:avx2", "cuda:0");

}  // namespace
}  // namespace reprofarm
