// The functions that the host and the device share, over all 2^32 inputs.
#include <cuda_runtime.h>

#include <algorithm>
#include <iostream>

#include "kernels/cpu/host.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/math/fingerprint.h"
#include "kernels/memory.h"
#include "tests/kernels/support.h"

namespace reprofarm {
namespace {

constexpr int kChunkBits = 16;
constexpr uint32_t kChunks = 1U << (32 - kChunkBits);

struct ExpFunction {
  REPROFARM_HOST_DEVICE static float Ours(float x) { return Exp(x); }
  __device__ static double Exact(double x) { return exp(x); }
};

struct TanhFunction {
  REPROFARM_HOST_DEVICE static float Ours(float x) { return Tanh(x); }
  __device__ static double Exact(double x) { return tanh(x); }
};

template <typename Function>
REPROFARM_HOST_DEVICE uint64_t FingerprintChunk(uint32_t chunk) {
  uint64_t sum = 0;
  for (uint32_t i = 0; i < 1U << kChunkBits; ++i) {
    sum += FingerprintTerm(i, Canonical(Function::Ours(FloatFromBits(chunk << kChunkBits | i))));
  }
  return sum;
}

// Where the exact result rounds to an infinity or is a NaN, ours must be the same.
template <typename Function>
__device__ double UlpsOff(float x) {
  const float ours = Function::Ours(x);
  const double exact = Function::Exact(x);
  const auto rounded = static_cast<float>(exact);
  if (!IsFinite(rounded)) return BitsOf(Canonical(ours)) == BitsOf(Canonical(rounded)) ? 0 : 1e9;
  return IsFinite(ours) ? ldexp(fabs(ours - exact), 23 - max(ilogb(exact), -126)) : 1e9;
}

template <typename Function>
__global__ void Sweep(uint64_t* fingerprints, double* errors) {
  const uint32_t chunk = blockIdx.x * blockDim.x + threadIdx.x;
  fingerprints[chunk] = FingerprintChunk<Function>(chunk);
  double worst = 0;
  for (uint32_t i = 0; i < 1U << kChunkBits; ++i) {
    worst = max(worst, UlpsOff<Function>(FloatFromBits(chunk << kChunkBits | i)));
  }
  errors[chunk] = worst;
}

class ElementarySweepTest : public BackendTest {
 protected:
  // Returns the largest error in ulps.
  template <typename Function>
  double CompareWithHost(const char* name) {
    const DeviceArray<uint64_t> fingerprints(backend(), kChunks);
    const DeviceArray<double> errors(backend(), kChunks);
    Sweep<Function><<<kChunks / 128, 128, 0, static_cast<cudaStream_t>(backend().NativeStream())>>>(
        fingerprints.data(), errors.data());
    std::vector<uint64_t> expected(kChunks);
    ThreadPool(UsableCores()).ForEach(kChunks, [&](int64_t chunk) {
      expected[chunk] = FingerprintChunk<Function>(chunk);
    });
    EXPECT_TRUE(fingerprints.Download() == expected);
    const double worst = std::ranges::max(errors.Download());
    std::cout << name << " is at most " << worst << " ulps off\n";
    return worst;
  }
};

TEST_P(ElementarySweepTest, ExpIsTheSameOnTheHostAndWithinOneUlp) {
  EXPECT_LT(CompareWithHost<ExpFunction>("exp"), 1.0);
}

TEST_P(ElementarySweepTest, TanhIsTheSameOnTheHostAndWithinFourUlps) {
  EXPECT_LT(CompareWithHost<TanhFunction>("tanh"), 4.0);
}

REPROFARM_TEST_ON(ElementarySweepTest, "cuda:0");

}  // namespace
}  // namespace reprofarm
