#include "kernels/bench/gemm_bench.h"

#include <algorithm>

#include "kernels/multiplier.h"

namespace reprofarm {
namespace {

constexpr int64_t kRotationBytes = int64_t{400} << 20;  // Several times any L2 or L3.
constexpr int64_t kMaxCopies = 256;
constexpr double kRoundMicroseconds = 2'500;
constexpr double kSlowProductMicroseconds = 1'000'000;
constexpr int kRounds = 7;

Generator Inputs(int64_t stream) { return Generator::For(/*seed=*/1, stream, /*exponent=*/0); }

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Returns the median time of one launch. A round rotates through the copies of the weights for
// about kRoundMicroseconds. On a CPU, a product that takes over a second is timed only once.
double TimeRotating(Backend& backend, int64_t copies, const std::function<void(int64_t)>& launch) {
  const double first = backend.Time([&] { launch(0); });
  if (first > kSlowProductMicroseconds && !backend.info().is_gpu) return first;
  const double estimate = backend.Time([&] { launch(copies - 1); }) + 1;
  const auto launches =
      std::clamp<int64_t>(static_cast<int64_t>(kRoundMicroseconds / estimate), 1, 4 * copies);
  const int rounds = estimate > 8 * kRoundMicroseconds ? 3 : kRounds;
  int64_t next = 0;
  const auto round = [&] {
    for (int64_t i = 0; i < launches; ++i) launch(next++ % copies);
  };
  return Median(backend.TimeReplays(round, rounds)) / static_cast<double>(launches);
}

std::vector<DeviceWeights> MakeCopies(Backend& backend, Multiplier& multiplier,
                                      WeightsShape shape) {
  std::vector<DeviceWeights> copies;
  for (int64_t bytes = 0; bytes < kRotationBytes && std::ssize(copies) < kMaxCopies;) {
    DeviceWeights stored(backend, DType::kBf16, shape.n, shape.k);
    backend.Generate(Inputs(1), stored.view());
    bytes += copies.emplace_back(multiplier.Prepare(std::move(stored))).view().StoredBytes();
  }
  return copies;
}

}  // namespace

std::vector<double> TimeGemms(Backend& backend, std::string_view arithmetic, WeightsShape shape,
                              std::span<const int64_t> row_counts) {
  const std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend, arithmetic);
  const std::vector<DeviceWeights> copies = MakeCopies(backend, *multiplier, shape);
  std::vector<double> microseconds;
  for (const int64_t m : row_counts) {
    const DeviceMatrix x(backend, m, shape.k);
    const DeviceMatrix y(backend, m, shape.n);
    backend.Generate(Inputs(0), Tensor::RowMajor(x.view().data, multiplier->FastestActivationType(),
                                                 m, shape.k));
    const Buffer scratch = backend.Allocate(multiplier->ScratchBytes(copies.front().view(), m));
    // In a model, the operation before a product leaves x in the form that the product takes. So a
    // vendor's x is BF16 already, and one untimed product rounds the x of `block`.
    Product product{.x = x.view(), .w = copies.front().view(), .y = y.view()};
    if (multiplier->TakesRoundedX()) multiplier->Multiply(product, scratch.get());
    product.x_is_rounded = multiplier->TakesRoundedX();
    microseconds.push_back(TimeRotating(backend, std::ssize(copies), [&](int64_t copy) {
      product.w = copies[copy].view();
      multiplier->MultiplyFastest(product, scratch.get());
    }));
  }
  return microseconds;
}

Ceilings MeasureCeilings(Backend& backend) {
  const int64_t bytes = (backend.info().is_gpu ? 5 : 1) * kRotationBytes;
  const DeviceArray<std::byte> memory(backend, bytes);
  const auto fastest = [&](const std::function<void()>& work) {
    return std::ranges::min(backend.TimeReplays(work, kRounds));
  };
  const double reading = fastest([&] { backend.ReadAllBytes(memory.data(), bytes); });
  int64_t fmas = 0;
  const double computing = fastest([&] { fmas = backend.RepeatFmas(); });
  return {.bytes_per_microsecond = static_cast<double>(bytes) / reading,
          .fmas_per_microsecond = static_cast<double>(fmas) / computing};
}

}  // namespace reprofarm
