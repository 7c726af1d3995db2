#include "kernels/bench/gemm_bench.h"

#include <algorithm>

#include "kernels/memory.h"

namespace reprofarm {
namespace {

constexpr int64_t kRotationBytes = int64_t{400} << 20;  // Several times any L2 or L3.
constexpr int64_t kMaxCopies = 256;
constexpr double kRoundMicroseconds = 20'000;
constexpr int kRounds = 7;

Generator Inputs(int64_t stream) { return Generator::For(/*seed=*/1, stream, /*exponent=*/0); }

int64_t Copies(DType dtype, const GemmShape& shape) {
  return std::min(kMaxCopies, CeilDiv(kRotationBytes, shape.n * shape.k * ElementBytes(dtype)));
}

// A round goes through the copies, or as many as fit its time if one product is slow enough for
// memory not to matter.
double TimeRotating(Backend& backend, int64_t copies, const std::function<void(int64_t)>& launch) {
  launch(0);
  const double estimate = backend.Time([&] { launch(copies - 1); });
  const int64_t launches =
      std::clamp<int64_t>(static_cast<int64_t>(kRoundMicroseconds / (estimate + 1)), 1, 4 * copies);
  int64_t next = 0;
  std::vector<double> rounds = backend.TimeReplays(
      [&] {
        for (int64_t i = 0; i < launches; ++i) launch(next++ % copies);
      },
      kRounds);
  std::ranges::sort(rounds);
  return rounds[kRounds / 2] / static_cast<double>(launches);
}

// A generated row-major tensor.
struct PlainTensor {
  PlainTensor(Backend& backend, DType dtype, int64_t rows, int64_t columns, int64_t stream)
      : buffer(backend.Allocate(rows * columns * ElementBytes(dtype))),
        view(Tensor::RowMajor(buffer.get(), dtype, rows, columns)) {
    backend.Generate(Inputs(stream), view);
  }

  Buffer buffer;
  Tensor view;
};

}  // namespace

std::vector<GemmShape> LlamaShapes(int64_t m) {
  std::vector<GemmShape> shapes;
  for (const int64_t n : {1024, 4096, 6144, 14336, 28672, 128256}) {
    shapes.push_back({.m = m, .n = n, .k = 4096});
  }
  shapes.push_back({.m = m, .n = 4096, .k = 14336});
  return shapes;
}

double TimeOrderedGemm(Backend& backend, const GemmShape& shape) {
  const DeviceMatrix x(backend, shape.m, shape.k);
  const DeviceMatrix y(backend, shape.m, shape.n);
  backend.Generate(Inputs(0), x.view().AsTensor());
  std::vector<DeviceWeights> w;
  for (int64_t i = 0; i < Copies(DType::kBf16, shape); ++i) {
    backend.Generate(Inputs(1), w.emplace_back(backend, DType::kBf16, shape.n, shape.k).view());
  }
  return TimeRotating(backend, std::ssize(w), [&](int64_t copy) {
    backend.Gemm({.x = x.view(), .w = w[copy].view(), .y = y.view()});
  });
}

double TimeCublasGemm(Backend& backend, Cublas& cublas, DType dtype, const GemmShape& shape) {
  const PlainTensor x(backend, dtype, shape.m, shape.k, 0);
  const PlainTensor y(backend, dtype, shape.m, shape.n, 0);
  std::vector<PlainTensor> w;
  w.reserve(Copies(dtype, shape));
  for (int64_t i = 0; i < Copies(dtype, shape); ++i) {
    w.emplace_back(backend, dtype, shape.n, shape.k, 1);
  }
  return TimeRotating(backend, std::ssize(w),
                      [&](int64_t copy) { cublas.Gemm(x.view, w[copy].view, y.view); });
}

}  // namespace reprofarm
