// What the kernel tests share: a fixture that runs on every back end, and awkward inputs.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/reference/reference_backend.h"

namespace reprofarm {

// Runs a test on the device that is its parameter, or skips it where that device is missing. With
// REPROFARM_REQUIRE_GPU set, a missing GPU fails it instead.
class BackendTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Backend& backend() { return *backend_; }
  Backend& reference() { return reference_; }

 private:
  std::unique_ptr<Backend> backend_;
  ReferenceBackend reference_;
};

std::string DeviceTestName(const testing::TestParamInfo<std::string>& info);

#define REPROFARM_TEST_ON(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(__VA_ARGS__), DeviceTestName)

#define REPROFARM_SIMD_BACKENDS "cpu:avx2", "cpu:avx512", "cpu:neon"
// All but the reference.
#define REPROFARM_FAST_BACKENDS REPROFARM_SIMD_BACKENDS, "cuda:0"
#define REPROFARM_TEST_ON_FAST_BACKENDS(suite) REPROFARM_TEST_ON(suite, REPROFARM_FAST_BACKENDS)
#define REPROFARM_TEST_ON_ALL_BACKENDS(suite) \
  REPROFARM_TEST_ON(suite, "cpu:scalar", REPROFARM_FAST_BACKENDS)

enum class Values {
  kOrdinary,   // Gaussian.
  kWide,       // Exponents far apart, so that the order of a sum shows.
  kSubnormal,  // So small that products and sums are subnormal; zeros of both signs.
  kNonFinite,  // Gaussian, with a few infinities and NaNs.
};

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // From `low` to `high`, both included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  Values AnyValues() { return static_cast<Values>(Between(0, 3)); }
  // Of any kind but kNone, and without its output.
  Elementwise AnyElementwise();

  std::vector<float> Floats(int64_t count, Values values = Values::kOrdinary);
  // The stored bytes of `count` elements.
  std::vector<std::byte> Elements(DType dtype, int64_t count, Values values);

 private:
  float Float(Values values, int64_t count);

  std::mt19937_64 engine_;
};

testing::AssertionResult SameBits(const std::vector<float>& actual,
                                  const std::vector<float>& expected);

}  // namespace reprofarm
