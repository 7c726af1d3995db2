#include "kernels/multiplier.h"

#include <cmath>

#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

class MultiplierTest : public BackendTest {
 protected:
  // A gated product with a bias, of generated operands.
  std::vector<float> Multiply(std::string_view arithmetic, DType dtype, int64_t m, int64_t k) {
    constexpr int64_t kN = 70;
    const std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend(), arithmetic);
    DeviceWeights stored(backend(), dtype, kN, k);
    backend().Generate(Generator::For(1, 1, -3), stored.view());
    const DeviceWeights w = multiplier->Prepare(std::move(stored));
    const DeviceMatrix x(backend(), m, k);
    backend().Generate(Generator::For(1, 0, 0), x.view().AsTensor());
    const DeviceArray<float> bias(backend(), Random(1).Floats(kN));
    const DeviceMatrix y(backend(), m, kN);
    const DeviceMatrix out(backend(), m, kN / 2);
    const Buffer scratch = backend().Allocate(multiplier->ScratchBytes(w.view(), m));
    multiplier->Multiply({.x = x.view(),
                          .w = w.view(),
                          .bias = bias.data(),
                          .y = y.view(),
                          .then = {.kind = Elementwise::Kind::kGate, .out = out.view()}},
                         scratch.get());
    return out.Download();
  }
};

TEST_P(MultiplierTest, TheVendorsArithmeticsAreCloseToOurs) {
  std::vector<std::pair<const char*, float>> tolerances = {{"vendor-fp32", 1e-5F},
                                                           {"layercast", 1e-5F}};
  if (backend().info().is_gpu) {
    tolerances.insert(tolerances.end(),
                      {{"vendor-bf16", 3e-2F}, {"vendor-f16", 4e-3F}, {"vendor-tf32", 4e-3F}});
  }
  for (const DType dtype : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (const auto& [m, k] : {std::pair(1, 300), {5, 301}, {3, 0}}) {
      const std::vector<float> ours = Multiply("ordered", dtype, m, k);
      for (const auto& [arithmetic, tolerance] : tolerances) {
        const std::vector<float> theirs = Multiply(arithmetic, dtype, m, k);
        for (size_t i = 0; i < ours.size(); ++i)
          ASSERT_NEAR(theirs[i], ours[i], tolerance) << arithmetic;
      }
    }
  }
}

TEST_P(MultiplierTest, LayercastIsVendorFp32WithNarrowWeights) {
  EXPECT_TRUE(SameBits(Multiply("layercast", DType::kBf16, 9, 512),
                       Multiply("vendor-fp32", DType::kBf16, 9, 512)));
  const Tensor stored = WeightShape(backend(), DType::kBf16, 64, 64);
  EXPECT_EQ(OpenMultiplier(backend(), "layercast")->PreparedShape(stored).StoredBytes(),
            64 * 64 * 2);
  EXPECT_EQ(OpenMultiplier(backend(), "vendor-fp32")->PreparedShape(stored).StoredBytes(),
            64 * 64 * 4);
}

REPROFARM_TEST_ON(MultiplierTest, "cpu", "cuda:0");

}  // namespace
}  // namespace reprofarm
