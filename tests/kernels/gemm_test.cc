#include <algorithm>
#include <cfenv>
#include <cmath>

#include "base/error.h"
#include "kernels/cuda/runtime/cuda_backend.h"
#include "tests/kernels/products.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace reprofarm {
namespace {

float MultiplyByOnes(Backend& backend, const std::vector<float>& x) {
  return Multiply(backend, DotOperands(x, std::vector(x.size(), 1.0F)))[1];
}

class GemmTest : public BackendTest {};

TEST_P(GemmTest, SumsEachSegmentApartAndThenInOrder) {
  std::vector<float> x(257, 0.0F);
  x[0] = 0x1p24F;
  x[126] = x[127] = 1.0F;  // Each is lost beside 2^24.
  x[128] = x[129] = 1.0F;  // These reach it as 2.
  x[256] = -0x1p24F;
  EXPECT_EQ(MultiplyByOnes(backend(), x), 2.0F);
}

TEST_P(GemmTest, NeverGivesNegativeZeroAndGivesOneNan) {
  EXPECT_EQ(BitsOf(MultiplyByOnes(backend(), {-0.0F, -0.0F})), 0U);
  EXPECT_EQ(BitsOf(MultiplyByOnes(backend(), {})), 0U);
  EXPECT_EQ(BitsOf(MultiplyByOnes(backend(), {INFINITY, -INFINITY})), kCanonicalNanBits);
}

TEST_P(GemmTest, IgnoresTheCallersFloatEnvironment) {
  const Operands operands = RaggedOperands(5);
  const std::vector<float> expected = Multiply(backend(), operands);
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040);  // Flush to zero, and denormals are zero.
#endif
  const std::vector<float> actual = Multiply(backend(), operands);
  const float subnormal = MultiplyByOnes(backend(), {0x1p-140F, 0x1p-140F});
  const float rounded = MultiplyByOnes(backend(), {1.0F, 0x1p-30F});
  std::fesetenv(FE_DFL_ENV);
  EXPECT_TRUE(SameBits(actual, expected));
  EXPECT_EQ(subnormal, 0x1p-139F);
  EXPECT_EQ(rounded, 1.0F);
}

TEST_P(GemmTest, WritesNothingForAnEmptyResult) {
  Random random(1);
  EXPECT_TRUE(SameBits(Multiply(backend(), MakeOperands(random, 0, 3, 5)),
                       std::vector<float>(6, FloatFromBits(0xFFFFFFFF))));
  EXPECT_TRUE(Multiply(backend(), MakeOperands(random, 3, 0, 5)).empty());
}

TEST_P(GemmTest, ReportsALackOfMemoryAndCarriesOn) {
  try {
    backend().Allocate(int64_t{1} << 50);
    FAIL() << "a petabyte was allocated";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kOutOfMemory);
  }
  EXPECT_EQ(MultiplyByOnes(backend(), {1.0F, 2.0F}), 3.0F);
}

REPROFARM_TEST_ON_ALL_BACKENDS(GemmTest);

class FastGemmTest : public BackendTest {};

TEST_P(FastGemmTest, EqualsTheReferenceOnRaggedShapesAndAwkwardValues) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Operands operands = RaggedOperands(seed);
    ASSERT_TRUE(SameBits(Multiply(backend(), operands), Multiply(reference(), operands)))
        << "seed " << seed << ": " << operands.Describe();
  }
}

TEST_P(FastGemmTest, EqualsTheReferenceOnExtremeAspectRatios) {
  Random random(2);
  for (const Operands& operands :
       {MakeOperands(random, 70'001, 2, 2), MakeOperands(random, 2, 70'001, 3),
        MakeOperands(random, 1, 3, 70'001)}) {
    EXPECT_TRUE(SameBits(Multiply(backend(), operands), Multiply(reference(), operands)))
        << operands.Describe();
  }
}

REPROFARM_TEST_ON_FAST_BACKENDS(FastGemmTest);

class CudaGemmTest : public BackendTest {
 protected:
  void CheckEveryKernel(const std::vector<Operands>& products) {
    std::vector<std::vector<float>> expected;
    expected.reserve(products.size());
    for (const Operands& operands : products) expected.push_back(Multiply(reference(), operands));
    for (const std::string& kernel : ListGemmKernels(GetParam())) {
      // On so few multiprocessors, small products are relayed too.
      for (const bool relays : {false, true}) {
        const auto forced = OpenCudaBackend(
            GetParam(), {.gemm_kernel = kernel, .relays = relays, .multiprocessors = 2});
        for (size_t i = 0; i < products.size(); ++i) {
          ASSERT_TRUE(SameBits(Multiply(*forced, products[i]), expected[i]))
              << kernel << (relays ? " relayed" : "") << ", product " << i << ": "
              << products[i].Describe();
        }
      }
    }
  }
};

TEST_P(CudaGemmTest, EveryKernelEqualsTheReferenceOnRaggedShapes) {
  std::vector<Operands> products;
  for (uint64_t seed = 1000; seed < 1100; ++seed) products.push_back(RaggedOperands(seed));
  CheckEveryKernel(products);
}

// These take several rounds of segments in every kernel.
TEST_P(CudaGemmTest, EveryKernelEqualsTheReferenceOnDeepProducts) {
  Random random(3);
  std::vector<Operands> products;
  for (int64_t k = 66'000; k < 66'010; ++k) products.push_back(MakeOperands(random, 9, 35, k));
  CheckEveryKernel(products);
}

// These have several waves of every kernel's tiles, and a remainder.
TEST_P(CudaGemmTest, EveryKernelEqualsTheReferenceWhereTilesAreRelayed) {
  Random random(5);
  std::vector<Operands> products;
  for (const int64_t n : {130, 700, 1100, 1700}) {
    products.push_back(
        WithEpilogue(random, MakeOperands(random, 100, n, 3100), random.AnyElementwise()));
  }
  CheckEveryKernel(products);
}

// Small enough to run under compute-sanitizer.
TEST_P(CudaGemmTest, EveryKernelEqualsTheReferenceAtItsEdges) {
  Random random(4);
  using enum Elementwise::Kind;
  CheckEveryKernel({MakeOperands(random, 3, 530, 1101), MakeOperands(random, 1, 1, 1),
                    WithEpilogue(random, MakeOperands(random, 9, 70, 132), {.kind = kGate}),
                    WithEpilogue(random, MakeOperands(random, 5, 36, 8), {.kind = kAdd})});
}

REPROFARM_TEST_ON(CudaGemmTest, "cuda:0");

}  // namespace
}  // namespace reprofarm
