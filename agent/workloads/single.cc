// Executes a case that is one operation.
#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "agent/probes/mismatch_capture.h"
#include "agent/workloads/inputs.h"
#include "agent/workloads/nan.h"
#include "agent/workloads/workload.h"

namespace reprofarm {
namespace {

// Launches that run back to back and are checked afterwards. Each has an output of its own, so that
// a wrong one is still there to be read.
class Round {
 public:
  // If `fresh_depth` is not 0, each launch of a product also has its own x, with that many columns.
  Round(Backend& backend, const Operation& operation, int64_t count, int64_t fresh_depth)
      : operation_(operation),
        count_(count),
        rows_(OutputOf(operation).rows),
        outputs_(backend, count * rows_, OutputOf(operation).columns),
        x_(backend, count * rows_, fresh_depth),
        residuals_(backend, count * rows_) {}

  int64_t count() const { return count_; }
  const Matrix& outputs() const { return outputs_.view(); }
  Matrix X(int64_t launch) const { return x_.view().Rows(launch * rows_, rows_); }
  std::span<const uint64_t> Of(int64_t launch, const std::vector<uint64_t>& by_row) const {
    return std::span(by_row).subspan(launch * rows_, rows_);
  }

  Operation Launch(int64_t launch, SelfCheck check = {}) const {
    Operation operation = WithOutput(operation_, outputs().Rows(launch * rows_, rows_));
    if (auto* product = std::get_if<Product>(&operation)) {
      check.residuals = residuals_.data() + (launch * rows_);
      product->check = check;
      if (x_.view().columns > 0) product->x = X(launch);
    }
    return operation;
  }

  void Poison(Backend& backend) {
    reprofarm::Poison(backend, outputs());
    residuals_.Poison();
  }
  std::vector<uint64_t> Residuals() const { return residuals_.Download(); }

 private:
  Operation operation_;
  int64_t count_;
  int64_t rows_;
  DeviceMatrix outputs_;
  DeviceMatrix x_;
  DeviceArray<uint64_t> residuals_;
};

class SingleWorkload final : public TracedWorkload {
 public:
  SingleWorkload(Backend& backend, const v1::Task& task, const Path& uploads)
      : backend_(backend),
        spec_(task.spec()),
        inputs_(MakeInputs(backend, spec_, uploads)),
        checks_itself_(inputs_.runner.multiplier().ChecksItself()),
        round_(std::make_unique<Round>(backend, inputs_.operation, 1, 0)) {
    if (task.wants_sample() && spec_.has_gemm())
      sampled_ = Sample(spec_.gemm()).Elements(spec_.gemm());
    if (IsRepeated(task)) capture_.emplace(backend, spec_.arithmetic());
  }

  std::string Library() const override { return inputs_.runner.multiplier().Library(); }

  Digest InputDigest() override {
    Sha256 hash;
    for (const Tensor& tensor : inputs_.tensors)
      hash.Add(BytesOf(backend_.FingerprintRows(tensor)));
    return hash.Finish();
  }

  // A CPU has no kernels to load, so one row is enough to bring the weights into its caches.
  double WarmUp() override {
    Operation operation = round_->Launch(0);
    if (!backend_.info().is_gpu) {
      auto* product = std::get_if<Product>(&operation);
      if (product == nullptr) return 0;
      product->x.rows = product->y.rows = 1;
    }
    return backend_.Time([&] { inputs_.runner.Run(operation); });
  }

  double Execute(Drill& drill, Tally& tally) override {
    const Digest digest = Observe(drill, {}).digest();
    AddDigest(tally, digest);
    if (capture_) tally.AddKept(capture_->Compare(PointOf(0), digest));
    if (checks_itself_) TallySelfChecks(tally, /*first_stream=*/0);
    return microseconds_;
  }

  void Soak(Drill& drill, Tally& tally) override {
    if (!std::exchange(is_soaking_, true)) LengthenRound();
    round_->Poison(backend_);
    const uint64_t first_stream = next_stream_;
    for (int64_t i = 0; i < round_->count(); ++i) {
      drill.BeginExecution();
      if (checks_itself_) {
        backend_.Generate(ActivationGenerator(spec_.gemm(), next_stream_++),
                          round_->X(i).AsTensor());
      }
      inputs_.runner.Run(round_->Launch(i, FlipOf(drill)));
      if (!checks_itself_) drill.Corrupt(backend_, PointOf(i).output);
    }
    return checks_itself_ ? TallySelfChecks(tally, first_stream) : TallyFingerprints(tally);
  }

  v1::Sighting Observe(Drill& drill, const Tracer& tracer) override {
    drill.BeginExecution();
    round_->Poison(backend_);
    const TracePoint point = PointOf(0);
    if (tracer.before) tracer.before(point);
    microseconds_ = backend_.Time([&] {
      drill.Delay();
      inputs_.runner.Run(round_->Launch(0, FlipOf(drill)));
    });
    if (!checks_itself_) drill.Corrupt(backend_, point.output);
    if (tracer.after) tracer.after(point);
    v1::Sighting sighting;
    sighting.set_digest(DigestOf(point.output));
    return sighting;
  }

 private:
  // Hashes y, and its sample from the same copy. It searches y for a NaN only if the inputs are a
  // user's own tensors.
  Digest DigestOf(const Matrix& y) {
    constexpr int64_t kElementsPerDownload = int64_t{16} << 20;
    const bool has_user_tensors = !spec_.gemm().tensors().empty();
    Sha256 hash;
    std::vector<float> sample;
    for (int64_t first = 0; first < y.Elements(); first += kElementsPerDownload) {
      const int64_t count = std::min(kElementsPerDownload, y.Elements() - first);
      const std::vector<float> values = Download(backend_, {y.data + first, 1, count});
      hash.Add(BytesOf(values));
      has_seen_nan_ = has_seen_nan_ || (has_user_tensors && HoldsNan("F32", BytesOf(values)));
      while (sample.size() < sampled_.size() && sampled_[sample.size()] < first + count)
        sample.push_back(values[sampled_[sample.size()] - first]);
    }
    const Digest digest = hash.Finish();
    samples_[digest] = sample.empty() ? "" : Sha256::Of(BytesOf(sample));
    return digest;
  }

  void AddDigest(Tally& tally, const Digest& digest) const {
    if (has_seen_nan_) tally.AddNanOutput("y");
    tally.AddDigest(digest, samples_.at(digest));
  }

  SelfCheck FlipOf(const Drill& drill) const {
    return checks_itself_ ? drill.PlantedFlip() : SelfCheck();
  }

  TracePoint PointOf(int64_t launch) const {
    const Operation operation = round_->Launch(launch);
    return {.operation = inputs_.name, .operands = operation, .output = OutputOf(operation)};
  }

  // Makes the round long enough for a soak, so that the wait at its end costs little.
  void LengthenRound() {
    constexpr double kRoundMicroseconds = 50'000;
    constexpr int64_t kMaxRoundBytes = int64_t{1} << 30;
    constexpr int64_t kMaxLaunches = 1024;
    round_.reset();
    const Matrix output = OutputOf(inputs_.operation);
    const int64_t fresh_depth = checks_itself_ ? spec_.gemm().k() : 0;
    const int64_t launch_bytes =
        output.rows * (output.columns + fresh_depth + 4) * int64_t{sizeof(float)};
    const int64_t count =
        std::min(static_cast<int64_t>(kRoundMicroseconds / (microseconds_ + 1)),
                 std::min(kMaxRoundBytes, backend_.FreeBytes() / 2) / launch_bytes);
    round_ = std::make_unique<Round>(backend_, inputs_.operation,
                                     std::clamp<int64_t>(count, 1, kMaxLaunches), fresh_depth);
  }

  // The device fingerprints each output. Only one with new fingerprints is read and digested.
  void TallyFingerprints(Tally& tally) {
    const std::vector<uint64_t> all = backend_.FingerprintRows(round_->outputs().AsTensor());
    for (int64_t i = 0; i < round_->count() && !tally.IsFull(); ++i) {
      const std::span<const uint64_t> fingerprints = round_->Of(i, all);
      Digest& digest = digests_[{fingerprints.begin(), fingerprints.end()}];
      const bool is_new = digest.empty();
      if (is_new) digest = DigestOf(PointOf(i).output);
      AddDigest(tally, digest);
      if (is_new && capture_) tally.AddKept(capture_->Compare(PointOf(i), digest));
    }
  }

  void TallySelfChecks(Tally& tally, uint64_t first_stream) {
    const std::vector<uint64_t> residuals = round_->Residuals();
    for (int64_t i = 0; i < round_->count(); ++i) {
      const bool passed = std::ranges::max(round_->Of(i, residuals)) == 0;
      tally.AddSelfCheck(passed, first_stream + i);
      if (!passed && !std::exchange(has_failed_, true)) tally.AddKept(CompareWithRelaunch(i));
    }
  }

  std::optional<v1::Kept> CompareWithRelaunch(int64_t launch) {
    const TracePoint point = PointOf(launch);
    OutputCapture capture(backend_, spec_.arithmetic());
    capture.Compare(point, DigestOf(point.output));
    Poison(backend_, point.output);
    inputs_.runner.Run(point.operands);
    return capture.Compare(point, DigestOf(point.output));
  }

  Backend& backend_;
  const v1::Case& spec_;
  SingleInputs inputs_;
  bool checks_itself_;
  std::unique_ptr<Round> round_;
  std::optional<OutputCapture> capture_;
  std::vector<int64_t> sampled_;      // The indices of the sample's elements, if one is wanted.
  std::map<Digest, Digest> samples_;  // The digest of the sample of each output, by its digest.
  double microseconds_ = 0;           // Of the last execution.
  bool has_failed_ = false;
  bool has_seen_nan_ = false;

  bool is_soaking_ = false;
  uint64_t next_stream_ = Mix(std::random_device()());
  std::map<std::vector<uint64_t>, Digest> digests_;  // Keyed by the output's row fingerprints.
};

}  // namespace

std::unique_ptr<Workload> MakeSingleWorkload(Backend& backend, const v1::Task& task,
                                             const Path& uploads) {
  return std::make_unique<SingleWorkload>(backend, task, uploads);
}

}  // namespace reprofarm
