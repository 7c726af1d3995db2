#include <algorithm>
#include <map>
#include <random>
#include <utility>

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

Generator Activations(const v1::GemmCase& gemm, uint64_t stream) {
  return Generator::For(gemm.seed(), stream, /*exponent=*/1);
}

// Of one launch's x, y and residuals.
int64_t LaunchBytes(const v1::GemmCase& gemm) {
  return gemm.m() *
         (((gemm.k() + gemm.n()) * ElementBytes(DType::kF32)) + int64_t{sizeof(uint64_t)});
}

void CheckFit(const Backend& backend, const Multiplier& multiplier, const v1::GemmCase& gemm) {
  const Tensor stored = WeightShape(backend, TypeOf(gemm.weights()), gemm.n(), gemm.k());
  const Tensor prepared = multiplier.PreparedShape(stored);
  const int64_t beside = LaunchBytes(gemm) + multiplier.ScratchBytes(prepared, gemm.m());
  const int64_t needed = prepared.StoredBytes() +
                         std::max(beside, multiplier.PreparesInPlace() ? 0 : stored.StoredBytes());
  if (const int64_t free = backend.FreeBytes(); free < needed)
    throw TooLittleMemory("the case", needed, free);
}

Digest DigestOf(Backend& backend, const Matrix& y) {
  constexpr int64_t kElementsPerDownload = int64_t{16} << 20;
  Sha256 hash;
  const int64_t step = CeilDiv(kElementsPerDownload, y.columns);
  for (int64_t row = 0; row < y.rows; row += step) {
    hash.Add(BytesOf(Download(backend, y.Rows(row, std::min(step, y.rows - row)))));
  }
  return hash.Finish();
}

// The operands of launches that run back to back and are checked afterwards, each in a place of its
// own, so that a wrong output is still there to be read.
struct Launches {
  Launches(Backend& backend, const v1::GemmCase& gemm, int64_t launches)
      : count(launches),
        rows(gemm.m()),
        x(backend, count * rows, gemm.k()),
        y(backend, count * rows, gemm.n()),
        residuals(backend, count * rows) {
    for (int64_t i = 0; i < count; ++i) backend.Generate(Activations(gemm, 0), X(i).AsTensor());
  }

  Matrix X(int64_t launch) const { return x.view().Rows(launch * rows, rows); }
  Matrix Y(int64_t launch) const { return y.view().Rows(launch * rows, rows); }
  std::span<const uint64_t> Of(int64_t launch, const std::vector<uint64_t>& by_row) const {
    return std::span(by_row).subspan(launch * rows, rows);
  }

  int64_t count;
  int64_t rows;
  DeviceMatrix x;
  DeviceMatrix y;
  DeviceArray<uint64_t> residuals;
};

class GemmWorkload final : public Workload {
 public:
  GemmWorkload(Backend& backend, std::unique_ptr<Multiplier> multiplier, v1::GemmCase gemm)
      : backend_(backend),
        multiplier_(std::move(multiplier)),
        gemm_(std::move(gemm)),
        w_(multiplier_->Prepare(GenerateWeights(backend, gemm_))),
        scratch_(backend.Allocate(multiplier_->ScratchBytes(w_.view(), gemm_.m()))),
        launches_(std::make_unique<Launches>(backend, gemm_, 1)) {}

  std::string Library() const override { return multiplier_->Library(); }

  Digest InputDigest() override {
    return Sha256()
        .Add(BytesOf(backend_.FingerprintRows(launches_->X(0).AsTensor())))
        .Add(BytesOf(backend_.FingerprintRows(w_.view())))
        .Finish();
  }

  // A CPU has no kernels to load, so one row is enough to bring the weights into its caches.
  double WarmUp() override {
    const int64_t rows = backend_.info().is_gpu ? gemm_.m() : 1;
    return backend_.Time([&] {
      multiplier_->Multiply(
          {.x = launches_->x.FirstRows(rows), .w = w_.view(), .y = launches_->y.FirstRows(rows)},
          scratch_.get());
    });
  }

  double Execute(Drill& drill, Tally& tally) override {
    drill.BeginExecution();
    PoisonOutputs();
    microseconds_ = backend_.Time([&] { Launch(0, drill.Corrupt(SelfCheck{})); });
    if (multiplier_->ChecksItself()) {
      TallySelfChecks(tally, /*first_stream=*/0);
    } else {
      drill.Corrupt(backend_, launches_->Y(0));
    }
    tally.AddDigest(DigestOf(backend_, launches_->Y(0)));
    return microseconds_;
  }

  void Soak(Drill& drill, Tally& tally) override {
    if (!std::exchange(is_soaking_, true)) MakeRoomForRounds();
    PoisonOutputs();
    return multiplier_->ChecksItself() ? SoakOnFreshInputs(drill, tally) : SoakAlike(drill, tally);
  }

 private:
  // A round is long enough to hide the wait at its end.
  void MakeRoomForRounds() {
    constexpr double kRoundMicroseconds = 50'000;
    constexpr int64_t kMaxRoundBytes = int64_t{1} << 30;
    constexpr int64_t kMaxLaunches = 1024;
    launches_.reset();
    const int64_t bytes = std::min(kMaxRoundBytes, backend_.FreeBytes() / 2);
    const int64_t count = std::min(static_cast<int64_t>(kRoundMicroseconds / (microseconds_ + 1)),
                                   bytes / LaunchBytes(gemm_));
    launches_ =
        std::make_unique<Launches>(backend_, gemm_, std::clamp<int64_t>(count, 1, kMaxLaunches));
  }

  void SoakOnFreshInputs(Drill& drill, Tally& tally) {
    const uint64_t first_stream = next_stream_;
    for (int64_t i = 0; i < launches_->count; ++i) {
      drill.BeginExecution();
      backend_.Generate(Activations(gemm_, next_stream_++), launches_->X(i).AsTensor());
      Launch(i, drill.Corrupt(SelfCheck{}));
    }
    TallySelfChecks(tally, first_stream);
  }

  // The device fingerprints each output. Only one with new fingerprints is read and digested.
  void SoakAlike(Drill& drill, Tally& tally) {
    for (int64_t i = 0; i < launches_->count; ++i) {
      drill.BeginExecution();
      Launch(i, {});
      drill.Corrupt(backend_, launches_->Y(i));
    }
    const std::vector<uint64_t> all = backend_.FingerprintRows(launches_->y.view().AsTensor());
    for (int64_t i = 0; i < launches_->count && !tally.IsFull(); ++i) {
      const std::span<const uint64_t> fingerprints = launches_->Of(i, all);
      Digest& digest = digests_[{fingerprints.begin(), fingerprints.end()}];
      if (digest.empty()) digest = DigestOf(backend_, launches_->Y(i));
      tally.AddDigest(digest);
    }
  }

  void PoisonOutputs() {
    Poison(backend_, launches_->y.view());
    launches_->residuals.Poison();
  }

  void Launch(int64_t launch, SelfCheck check) {
    check.residuals = launches_->residuals.data() + (launch * gemm_.m());
    multiplier_->Multiply(
        {.x = launches_->X(launch), .w = w_.view(), .y = launches_->Y(launch), .check = check},
        scratch_.get());
  }

  void TallySelfChecks(Tally& tally, uint64_t first_stream) {
    const std::vector<uint64_t> residuals = launches_->residuals.Download();
    for (int64_t i = 0; i < launches_->count; ++i) {
      tally.AddSelfCheck(std::ranges::max(launches_->Of(i, residuals)) == 0, first_stream + i);
    }
  }

  Backend& backend_;
  std::unique_ptr<Multiplier> multiplier_;
  v1::GemmCase gemm_;
  DeviceWeights w_;
  Buffer scratch_;
  std::unique_ptr<Launches> launches_;
  double microseconds_ = 0;  // Of the last execution.

  bool is_soaking_ = false;
  uint64_t next_stream_ = Mix(std::random_device()());
  std::map<std::vector<uint64_t>, Digest> digests_;  // By the fingerprints of their rows.
};

}  // namespace

std::unique_ptr<Workload> MakeGemmWorkload(Backend& backend, const v1::Case& spec) {
  std::unique_ptr<Multiplier> multiplier = OpenMultiplier(backend, spec.arithmetic());
  CheckFit(backend, *multiplier, spec.gemm());
  return std::make_unique<GemmWorkload>(backend, std::move(multiplier), spec.gemm());
}

}  // namespace reprofarm
