// The ways in which the SIMD back ends cut up work, which small operands do not reach.
#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "kernels/memory.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

struct Shape {
  int64_t m;
  int64_t n;
  int64_t k;
};

// y, and then y through a gate.
std::vector<float> GatedProduct(Backend& backend, Shape shape, DType dtype) {
  const DeviceMatrix x(backend, shape.m, shape.k);
  const DeviceWeights w(backend, dtype, shape.n, shape.k);
  const DeviceMatrix bias(backend, 1, shape.n);
  backend.Generate(Generator::For(1, 0, 0), x.view().AsTensor());
  backend.Generate(Generator::For(1, 1, 0), w.view());
  backend.Generate(Generator::For(1, 2, 0), bias.view().AsTensor());
  const DeviceMatrix y(backend, shape.m, shape.n);
  const DeviceMatrix gated(backend, shape.m, shape.n / 2);
  backend.Gemm({.x = x.view(),
                .w = w.view(),
                .bias = bias.view().data,
                .y = y.view(),
                .then = {.kind = Elementwise::Kind::kGate, .out = gated.view()}});
  std::vector<float> results = y.Download();
  std::ranges::copy(gated.Download(), std::back_inserter(results));
  return results;
}

// Every 16-bit pattern, twice, by way of `layout`.
std::vector<float> WidenAll(Backend& backend, DType dtype, Layout layout) {
  std::vector<uint16_t> patterns(int64_t{2} << 16);
  for (size_t i = 0; i < patterns.size(); ++i) patterns[i] = static_cast<uint16_t>(i);
  const int64_t columns = layout.padded_columns;
  const int64_t rows = std::ssize(patterns) / columns;
  const DeviceWeights narrow(backend,
                             {.dtype = dtype, .rows = rows, .columns = columns, .layout = layout});
  UploadRows(backend, std::as_bytes(std::span(patterns)), narrow.view());
  const DeviceMatrix wide(backend, rows, columns);
  backend.Repack(narrow.view(), wide.view().AsTensor());
  return wide.Download();
}

class SimdBackendTest : public BackendTest {
 protected:
  void CompareProduct(Shape shape, DType dtype) {
    const std::vector<float> expected = GatedProduct(reference(), shape, dtype);
    for (const int threads : {1, 2, 16}) {
      backend().SetThreads(threads);
      ASSERT_TRUE(SameBits(GatedProduct(backend(), shape, dtype), expected))
          << Cat("M=", shape.m, " N=", shape.n, " K=", shape.k, " on ", threads, " threads");
    }
  }
};

TEST_P(SimdBackendTest, EveryTileHeightEqualsTheReference) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (int64_t m = 1; m <= 25; ++m) CompareProduct({.m = m, .n = 130, .k = 131}, dtype);
  }
}

TEST_P(SimdBackendTest, OneRowEqualsTheReferenceForAnyNumberOfSegments) {
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (int64_t k = kSegment; k <= 12 * kSegment; k += kSegment / 2) {
      CompareProduct({.m = 1, .n = 38, .k = k}, dtype);
    }
  }
}

TEST_P(SimdBackendTest, TheLargestBlocksEqualTheReference) {
  for (const int64_t m : {13, 180, 181, 350}) {
    CompareProduct({.m = m, .n = 590, .k = 261}, DType::kBf16);
  }
}

TEST_P(SimdBackendTest, AnXTooLargeToPackAtOnceEqualsTheReference) {
  CompareProduct({.m = 151, .n = 2, .k = 30'001}, DType::kBf16);
}

TEST_P(SimdBackendTest, WideningKeepsEveryBitOfEveryValue) {
  for (const DType dtype : {DType::kBf16, DType::kF16}) {
    for (const Layout layout :
         {Layout{.padded_columns = 512}, backend().WeightLayout(dtype, 512)}) {
      EXPECT_TRUE(
          SameBits(WidenAll(backend(), dtype, layout), WidenAll(reference(), dtype, layout)));
    }
  }
}

REPROFARM_TEST_ON(SimdBackendTest, REPROFARM_SIMD_BACKENDS);

}  // namespace
}  // namespace reprofarm
