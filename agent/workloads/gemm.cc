#include <algorithm>

#include "agent/workloads/workload.h"
#include "kernels/memory.h"

namespace reprofarm {
namespace {

DType TypeOf(v1::WeightType type) {
  if (type == v1::WEIGHT_TYPE_F32) return DType::kF32;
  return type == v1::WEIGHT_TYPE_F16 ? DType::kF16 : DType::kBf16;
}

class GemmWorkload final : public Workload {
 public:
  GemmWorkload(Backend& backend, const v1::GemmCase& gemm)
      : backend_(backend),
        x_(backend, gemm.m(), gemm.k()),
        w_(backend, TypeOf(gemm.weights()), gemm.n(), gemm.k()),
        y_(backend, gemm.m(), gemm.n()) {
    backend.Generate(Generator::For(gemm.seed(), /*stream=*/0, /*exponent=*/1),
                     x_.view().AsTensor());
    backend.Generate(Generator::For(gemm.seed(), /*stream=*/1, /*exponent=*/-4), w_.view());
  }

  Digest InputDigest() override {
    return Sha256()
        .Add(BytesOf(backend_.FingerprintRows(x_.view().AsTensor())))
        .Add(BytesOf(backend_.FingerprintRows(w_.view())))
        .Finish();
  }

  // A CPU has no kernels to load, so one row is enough to bring the weights into its caches.
  double WarmUp() override { return Multiply(backend_.info().is_gpu ? x_.view().rows : 1); }

  Execution Execute(const Drill& drill) override {
    constexpr int64_t kElementsPerDownload = int64_t{16} << 20;
    const Matrix& y = y_.view();
    Poison(backend_, y);
    const double microseconds = Multiply(y.rows);
    drill.Corrupt(backend_, y);
    Sha256 hash;
    const int64_t step = CeilDiv(kElementsPerDownload, y.columns);
    for (int64_t row = 0; row < y.rows; row += step) {
      hash.Add(BytesOf(Download(backend_, y.Rows(row, std::min(step, y.rows - row)))));
    }
    return {.digest = hash.Finish(), .microseconds = microseconds};
  }

 private:
  double Multiply(int64_t rows) {
    return backend_.Time(
        [&] { backend_.Gemm({.x = x_.FirstRows(rows), .w = w_.view(), .y = y_.FirstRows(rows)}); });
  }

  Backend& backend_;
  DeviceMatrix x_;
  DeviceWeights w_;
  DeviceMatrix y_;
};

}  // namespace

std::unique_ptr<Workload> MakeGemmWorkload(Backend& backend, const v1::GemmCase& gemm) {
  return std::make_unique<GemmWorkload>(backend, gemm);
}

}  // namespace reprofarm
