#include <algorithm>

#include "agent/workloads/workload.h"
#include "kernels/memory.h"

namespace reprofarm {
namespace {

DType TypeOf(v1::WeightType type) {
  if (type == v1::WEIGHT_TYPE_F32) return DType::kF32;
  return type == v1::WEIGHT_TYPE_F16 ? DType::kF16 : DType::kBf16;
}

DeviceWeights GenerateWeights(Backend& backend, const v1::GemmCase& gemm) {
  DeviceWeights w(backend, TypeOf(gemm.weights()), gemm.n(), gemm.k());
  backend.Generate(Generator::For(gemm.seed(), /*stream=*/1, /*exponent=*/-4), w.view());
  return w;
}

void CheckFit(const Backend& backend, const Multiplier& multiplier, const v1::GemmCase& gemm) {
  const Tensor stored = WeightShape(backend, TypeOf(gemm.weights()), gemm.n(), gemm.k());
  const Tensor prepared = multiplier.PreparedShape(stored);
  const int64_t beside = (gemm.m() * (gemm.k() + gemm.n()) * ElementBytes(DType::kF32)) +
                         multiplier.ScratchBytes(prepared, gemm.m());
  const int64_t needed = prepared.StoredBytes() +
                         std::max(beside, multiplier.PreparesInPlace() ? 0 : stored.StoredBytes());
  if (const int64_t free = backend.FreeBytes(); free < needed)
    throw TooLittleMemory("the case", needed, free);
}

class GemmWorkload final : public Workload {
 public:
  GemmWorkload(Backend& backend, std::unique_ptr<Multiplier> multiplier, const v1::GemmCase& gemm)
      : backend_(backend),
        multiplier_(std::move(multiplier)),
        w_(multiplier_->Prepare(GenerateWeights(backend, gemm))),
        x_(backend, gemm.m(), gemm.k()),
        y_(backend, gemm.m(), gemm.n()),
        scratch_(backend.Allocate(multiplier_->ScratchBytes(w_.view(), gemm.m()))) {
    backend.Generate(Generator::For(gemm.seed(), /*stream=*/0, /*exponent=*/1),
                     x_.view().AsTensor());
  }

  std::string Library() const override { return multiplier_->Library(); }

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
    return backend_.Time([&] {
      multiplier_->Multiply({.x = x_.FirstRows(rows), .w = w_.view(), .y = y_.FirstRows(rows)},
                            scratch_.get());
    });
  }

  Backend& backend_;
  std::unique_ptr<Multiplier> multiplier_;
  DeviceWeights w_;
  DeviceMatrix x_;
  DeviceMatrix y_;
  Buffer scratch_;
};

}  // namespace

std::unique_ptr<Workload> MakeGemmWorkload(Backend& backend, const v1::Case& spec) {
  std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend, spec.arithmetic());
  CheckFit(backend, *multiplier, spec.gemm());
  return std::make_unique<GemmWorkload>(backend, std::move(multiplier), spec.gemm());
}

}  // namespace reprofarm
