#include "kernels/math/elementary.h"

#include <cmath>

#include "kernels/rope_table.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

double UlpsApart(float actual, double exact) {
  return std::abs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

TEST(ElementaryTest, ExpIsWithinOneUlp) {
  for (uint64_t bits = 0; bits <= 0xFFFFFFFF; bits += 1009) {
    const float x = FloatFromBits(static_cast<uint32_t>(bits));
    if (x > -104 && x < 88.7F) {
      ASSERT_LT(UlpsApart(Exp(x), std::exp(static_cast<double>(x))), 1.0) << x;
    }
  }
}

TEST(ElementaryTest, ExpHandlesTheEndsOfItsRange) {
  EXPECT_EQ(Exp(0.0F), 1.0F);
  EXPECT_EQ(Exp(-0.0F), 1.0F);
  EXPECT_EQ(Exp(-INFINITY), 0.0F);
  EXPECT_EQ(Exp(-103.0F), 0x1p-149F);
  EXPECT_EQ(Exp(88.8F), INFINITY);
  EXPECT_EQ(Exp(INFINITY), INFINITY);
  EXPECT_TRUE(IsNan(Exp(NAN)));
}

TEST(ElementaryTest, TanhIsOddAndWithinFourUlps) {
  for (uint32_t bits = 1; bits < kInfinityBits; bits += 1009) {
    const float x = FloatFromBits(bits);
    ASSERT_LT(UlpsApart(Tanh(x), std::tanh(double{x})), 4.0) << x;
    ASSERT_EQ(Tanh(-x), -Tanh(x));
  }
  EXPECT_EQ(Tanh(INFINITY), 1.0F);
  EXPECT_EQ(BitsOf(Tanh(-0.0F)), kSignBit);
  EXPECT_TRUE(IsNan(Tanh(NAN)));
}

TEST(ElementaryTest, PowAndCosSinAreAllButCorrectlyRounded) {
  Random random(1);
  for (int i = 0; i < 50'000; ++i) {
    const auto base = static_cast<float>(random.Between(1, 10'000'000));
    const float fraction = static_cast<float>(random.Between(1, 1 << 24)) * 0x1p-24F;
    ASSERT_LT(UlpsApart(Pow(base, fraction), std::pow(double{base}, double{fraction})), 0.5001);
    const float angle = base * fraction;
    ASSERT_LT(UlpsApart(CosSin(angle).cos, std::cos(double{angle})), 0.5001) << angle;
    ASSERT_LT(UlpsApart(CosSin(angle).sin, std::sin(double{angle})), 0.5001) << angle;
  }
}

TEST(ElementaryTest, WidensEveryFp16ValueExactly) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double significand = (bits & 0x3FF) + (exponent == 0 ? 0 : 1024);
    const double expected = std::ldexp(significand, std::max(exponent, 1) - 25);
    ASSERT_EQ(WidenF16(bits), expected);
    ASSERT_EQ(BitsOf(WidenF16(bits | 0x8000)), BitsOf(static_cast<float>(-expected)));
  }
  EXPECT_EQ(WidenF16(0x7C00), INFINITY);
  EXPECT_TRUE(IsNan(WidenF16(0x7C01)));
}

TEST(RopeTableTest, Llama3KeepsShortWavelengthsAndStretchesLongOnes) {
  const std::vector<Rotation> plain = MakeRopeTable({.theta = 5e5F}, 128, 9);
  const std::vector<Rotation> scaled = MakeRopeTable({.theta = 5e5F,
                                                      .scaling = RopeScaling::kLlama3,
                                                      .factor = 8,
                                                      .slow_turns = 1,
                                                      .fast_turns = 4,
                                                      .original_context = 8192},
                                                     128, 9);
  const auto sine = [](const std::vector<Rotation>& table, size_t position, size_t pair) {
    return table[(position * 64) + pair].sin;
  };
  EXPECT_EQ(sine(scaled, 8, 10), sine(plain, 8, 10));
  EXPECT_EQ(sine(scaled, 8, 60), sine(plain, 1, 60));
  EXPECT_LT(sine(scaled, 8, 32), sine(plain, 8, 32));
  EXPECT_GT(sine(scaled, 8, 32), sine(plain, 1, 32));
}

}  // namespace
}  // namespace reprofarm
