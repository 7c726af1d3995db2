// Executes a screen: the same work on every multiprocessor, in one unit.
#include <algorithm>
#include <map>
#include <set>

#include "agent/workloads/workload.h"
#include "kernels/math/fingerprint.h"
#include "kernels/screens/reference.h"
#include "replay/unit_digests.h"

namespace reprofarm {
namespace {

using ScreenWords = std::vector<uint32_t>;

// A launch's digest is that of the words which its multiprocessors agree on. If some differ, the
// launch also fails its self-check, and they are named.
class ScreenWorkload final : public UnitWorkload {
 public:
  ScreenWorkload(Backend& backend, const v1::ScreenCase& screen)
      : backend_(backend), unit_(UnitNamed(screen.unit())), key_(KeyOfSeed(screen.seed())) {
    backend.screens().Require(unit_);
    Reserve(1);
  }

  int Threads(const Backend& backend) const override { return backend.info().is_gpu ? 0 : sms_; }

  double WarmUp() override {
    return backend_.info().is_gpu ? backend_.Time([&] { Launch(0, {}); }) : 0;
  }

  // Other work may keep a launch from some multiprocessors, so it is tried a few more times.
  double Execute(Drill& drill, Tally& tally) override {
    constexpr int kMostTries = 8;
    double microseconds = 0;
    for (int i = 0; i == 0 || (i < kMostTries && std::ssize(reached_) < sms_); ++i) {
      drill.BeginExecution(unit_.name);
      const ScreenFault fault = drill.PlantedFault();
      words_->Poison();
      microseconds = backend_.Time([&] {
        drill.Delay();
        Launch(0, fault);
      });
      Judge(0, /*is_suspected=*/false, tally);
      DiscountIfMissed(fault, drill);
    }
    return microseconds;
  }

  // The device fingerprints each output. Only a launch with a new fingerprint is read and judged.
  void Soak(Drill& drill, Tally& tally) override {
    constexpr int64_t kMostLaunches = 64;
    if (!backend_.info().is_gpu) return Workload::Soak(drill, tally);
    if (launches_ == 1) {
      const int64_t launch_bytes = int64_t{sms_} * kScreenWords * int64_t{sizeof(uint32_t)};
      Reserve(std::clamp<int64_t>(backend_.FreeBytes() / 2 / launch_bytes, 2, kMostLaunches));
    }
    words_->Poison();
    for (int64_t i = 0; i < launches_; ++i) {
      drill.BeginExecution(unit_.name);
      const ScreenFault fault = drill.PlantedFault();
      Launch(i, fault);
      DiscountIfMissed(fault, drill);
    }
    const std::vector<uint64_t> fingerprints = backend_.FingerprintRows(
        Tensor::RowMajor(words_->data(), DType::kF32, launches_ * sms_, kScreenWords));
    for (int64_t i = 0; i < launches_ && !tally.IsFull(); ++i) {
      const auto first = fingerprints.begin() + (i * sms_);
      if (std::count(first, first + sms_, last_fingerprint_) == sms_) {
        tally.AddSelfCheck(true);
        tally.AddDigest(last_digest_);
      } else {
        Judge(i, /*is_suspected=*/std::count(first, first + sms_, *first) < sms_, tally);
      }
    }
  }

  void AddReach(v1::Outcome& outcome) const override {
    outcome.mutable_screen()->set_sms(sms_);
    outcome.mutable_screen()->set_sms_reached(std::min<int64_t>(std::ssize(reached_), sms_));
  }

  void CheckReach() const override {
    if (std::ssize(reached_) >= sms_) return;
    throw Error(ErrorKind::kNotFound, "its screens reached only ", reached_.size(), " of ", sms_,
                " multiprocessors");
  }

 private:
  void Reserve(int64_t launches) {
    launches_ = launches;
    words_ = std::make_unique<DeviceArray<uint32_t>>(backend_, launches * sms_ * kScreenWords);
    ids_ = std::make_unique<DeviceArray<int32_t>>(backend_, launches * sms_);
  }

  // A drill hits nothing if it aims at a multiprocessor that the device lacks.
  void DiscountIfMissed(const ScreenFault& fault, Drill& drill) const {
    if (fault.sm != ScreenFault::kAll && !reached_.contains(fault.sm)) drill.DiscountHit();
  }

  void Launch(int64_t launch, const ScreenFault& fault) {
    backend_.screens().Launch(unit_, {.key = key_,
                                      .words = words_->data() + (launch * sms_ * kScreenWords),
                                      .sms = ids_->data() + (launch * sms_),
                                      .fault = fault});
  }

  // Returns each output of the launch, with the multiprocessors that gave it.
  std::map<ScreenWords, std::vector<int32_t>> ReadOutputs(int64_t launch) {
    ScreenWords all(static_cast<size_t>(sms_) * kScreenWords);
    std::vector<int32_t> ids(sms_);
    backend_.Download(words_->data() + (launch * std::ssize(all)),
                      std::as_writable_bytes(std::span(all)));
    backend_.Download(ids_->data() + (launch * sms_), std::as_writable_bytes(std::span(ids)));
    std::map<ScreenWords, std::vector<int32_t>> outputs;
    for (auto next = all.begin(); const int32_t id : ids) {
      outputs[{next, next + kScreenWords}].push_back(id);
      next += kScreenWords;
      if (id >= 0) reached_.insert(id);  // A block that never ran left poison.
    }
    return outputs;
  }

  // The host's own words, or none if it cannot compute them. They decide between multiprocessors
  // that differ, where a majority might be wrong.
  const ScreenWords& ReferenceWords() {
    if (!reference_.empty() || !unit_.IsSpecified()) return reference_;
    reference::ScreenInputs inputs{.key = key_};
    if (unit_.kind == UnitKind::kTensor) {
      const std::string architecture = backend_.tensor_cores()->Architecture();
      inputs.rule = RuleOf(GenerationOf(architecture).value_or(GpuGeneration()), unit_.type);
    }
    reference_.resize(kScreenWords);
    reference::Screen(unit_, inputs, reference_);
    return reference_;
  }

  v1::Locations Locate(const ScreenWords& right, const ScreenWords& wrong,
                       const std::vector<int32_t>& ids) const {
    v1::SmFault fault;
    fault.set_unit(std::string(unit_.name));
    for (int band = 0; band < kScreenBands; ++band) {
      const int first = band * kScreenThreads;
      if (!std::equal(&right[first], &right[first] + kScreenThreads, &wrong[first]))
        fault.add_bands(band);
    }
    v1::Locations locations;
    for (const int32_t id : ids) {
      fault.set_sm(id);
      if (id >= 0) *locations.add_sms() = fault;
    }
    return locations;
  }

  // `is_suspected` means that the device's own fingerprints of the outputs differ. If the outputs
  // do not, it was the fingerprints that were wrong, and the self-check fails with no place named.
  void Judge(int64_t launch, bool is_suspected, Tally& tally) {
    const std::map<ScreenWords, std::vector<int32_t>> outputs = ReadOutputs(launch);
    auto right = outputs.size() > 1 ? outputs.find(ReferenceWords()) : outputs.end();
    if (right == outputs.end())
      right =
          std::ranges::max_element(outputs, {}, [](const auto& it) { return it.second.size(); });
    for (const auto& [words, ids] : outputs) {
      if (words != right->first) tally.AddLocations(Locate(right->first, words, ids));
    }
    last_digest_ = ScreenDigest(right->first);
    last_fingerprint_ = 0;
    for (int i = 0; i < kScreenWords; ++i)
      last_fingerprint_ += FingerprintTerm(i, FloatFromBits(right->first[i]));
    tally.AddDigest(last_digest_);
    tally.AddSelfCheck(outputs.size() == 1 && !is_suspected);
  }

  Backend& backend_;
  const Unit& unit_;
  uint64_t key_;
  int sms_ = backend_.screens().Multiprocessors();
  int64_t launches_ = 0;  // How many the two arrays have room for.
  std::unique_ptr<DeviceArray<uint32_t>> words_;
  std::unique_ptr<DeviceArray<int32_t>> ids_;
  std::set<int32_t> reached_;
  ScreenWords reference_;
  // These two are of the words that the last judged launch agreed on.
  Digest last_digest_;
  uint64_t last_fingerprint_ = 0;
};

}  // namespace

std::unique_ptr<Workload> MakeScreenWorkload(Backend& backend, const v1::ScreenCase& screen) {
  return std::make_unique<ScreenWorkload>(backend, screen);
}

}  // namespace reprofarm
