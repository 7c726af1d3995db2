#include "tests/kernels/support.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <limits>

#include "kernels/devices.h"

namespace reprofarm {

namespace {

// This asks the system and not the back ends, so a device that fails to open fails its tests.
bool MachineHas(std::string_view device) {
  if (device.starts_with("cuda")) {
    return std::getenv("REPROFARM_REQUIRE_GPU") != nullptr ||
           (REPROFARM_HAS_CUDA == 1 && std::filesystem::exists("/dev/nvidiactl"));
  }
#ifdef __x86_64__
  if (device == "cpu:avx2") return __builtin_cpu_supports("x86-64-v3");
  if (device == "cpu:avx512") return __builtin_cpu_supports("x86-64-v4");
  return device != "cpu:neon";
#else
  return !device.starts_with("cpu:avx");
#endif
}

}  // namespace

void BackendTest::SetUp() {
  if (!MachineHas(GetParam())) GTEST_SKIP() << "this machine or build has no " << GetParam();
  backend_ = OpenBackend(GetParam());
  backend_->SetThreads(3);
}

std::string DeviceTestName(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

float Random::Float(Values values, int64_t count) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float gaussian = std::normal_distribution<float>()(engine_);
  switch (values) {
    case Values::kOrdinary:
      break;
    case Values::kWide:
      return std::ldexp(gaussian, static_cast<int>(Between(-20, 20)));
    case Values::kSubnormal:
      return std::ldexp(gaussian, static_cast<int>(Between(-155, -125)));
    case Values::kNonFinite:
      if (Between(0, count) < 3) return OneOf({kInfinity, -kInfinity, FloatFromBits(0xFFA10000)});
      break;
  }
  return gaussian;
}

Elementwise Random::AnyElementwise() {
  using enum Elementwise::Kind;
  return {.kind = OneOf({kAdd, kScale, kCap, kActivate, kGate}),
          .constant = OneOf({0.3F, 30.0F}),
          .activation = OneOf({Activation::kSilu, Activation::kGelu})};
}

std::vector<float> Random::Floats(int64_t count, Values values) {
  std::vector<float> floats(count);
  for (float& value : floats) value = Float(values, count);
  return floats;
}

std::vector<std::byte> Random::Elements(DType dtype, int64_t count, Values values) {
  std::vector<std::byte> bytes(count * ElementBytes(dtype));
  const Tensor tensor = Tensor::RowMajor(bytes.data(), dtype, 1, count);
  for (int64_t i = 0; i < count; ++i) {
    const float value = Float(values, count);
    uint32_t bits = dtype == DType::kF32 ? BitsOf(value) : BitsOf(value) >> 16;
    if (dtype == DType::kF16 && IsFinite(value)) {
      const int64_t exponent = values == Values::kSubnormal ? 0 : Between(0, 30);
      bits = (bits & 0x83FF) | static_cast<uint32_t>(exponent << 10);
    } else if (dtype == DType::kF16) {
      bits &= IsNan(value) ? 0xFFFF : 0xFC00;
    }
    tensor.StoreBits(0, i, bits);
  }
  return bytes;
}

testing::AssertionResult SameBits(const std::vector<float>& actual,
                                  const std::vector<float>& expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (BitsOf(actual[i]) != BitsOf(expected[i])) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << " (bits " << BitsOf(actual[i])
             << "), not " << expected[i] << " (bits " << BitsOf(expected[i]) << ")";
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace reprofarm
