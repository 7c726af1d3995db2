// Executes a sweep of memory. Each execution takes its memory anew and gives it back, so that a
// user's job that has started meanwhile gets the card.
#include <algorithm>
#include <utility>

#include "agent/workloads/workload.h"
#include "kernels/screens/host_screens.h"
#include "proto/locations.h"
#include "replay/unit_digests.h"

namespace reprofarm {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;
constexpr int64_t kWordBytes = sizeof(uint64_t);
// The most that is taken of the host's memory, or of a card that other work holds.
constexpr int64_t kModestBytes = 256 * kMebibyte;
constexpr int64_t kLeastFreeBytes = 64 * kMebibyte;
constexpr int64_t kRunBytes = 1024 * kMebibyte;
constexpr int64_t kCopiedBytes = 32 * kMebibyte;

// The memory of one execution, and what its checks have found.
class Sweep {
 public:
  Sweep(Backend& backend, int64_t bytes, uint64_t key) : backend_(backend), tally_(backend, 1) {
    for (int64_t offset = 0; offset < bytes; offset += kRunBytes) {
      const int64_t size = std::min(kRunBytes, bytes - offset);
      runs_.push_back(
          {.words = static_cast<uint64_t*>(buffers_.emplace_back(backend.Allocate(size)).get()),
           .count = size / kWordBytes,
           .first = offset / kWordBytes,
           .key = key});
    }
  }

  // All is written before any is read, so that no cache holds it.
  void CheckPatterns(const Drill& drill) {
    for (const v1::SweepStep step : {v1::SWEEP_STEP_PATTERN, v1::SWEEP_STEP_INVERTED_PATTERN}) {
      for (PatternRun& run : runs_) {
        run.is_inverted = step == v1::SWEEP_STEP_INVERTED_PATTERN;
        backend_.screens().WritePattern(run);
      }
      if (step == v1::SWEEP_STEP_PATTERN) drill.Corrupt(backend_, runs_);
      CheckOnDevice(step, runs_);
    }
  }

  // The device holds the inverted pattern, so a copy that does nothing is found in both directions.
  void CheckCopies() {
    PatternRun on_device = runs_.front();
    on_device.count = std::min(on_device.count, kCopiedBytes / kWordBytes);
    std::vector<uint64_t> words(on_device.count);
    PatternRun on_host = on_device;
    on_host.words = words.data();
    backend_.Download(on_device.words, std::as_writable_bytes(std::span(words)));
    PatternTally tally{};
    HostScreens().CheckPattern(on_host, &tally);
    Note(v1::SWEEP_STEP_COPY_TO_HOST, tally, on_host.count);

    on_host.is_inverted = on_device.is_inverted = false;
    HostScreens().WritePattern(on_host);
    UploadArray(backend_, words, on_device.words);
    CheckOnDevice(v1::SWEEP_STEP_COPY_TO_DEVICE, {&on_device, 1});
  }

  void Report(Tally& tally) const {
    if (!is_right_) tally.AddLocations(locations_);
    tally.AddDigest(SweepDigest(miscounts_));
    tally.AddSelfCheck(is_right_);
  }

 private:
  void CheckOnDevice(v1::SweepStep step, std::span<const PatternRun> runs) {
    tally_.Upload(std::vector<PatternTally>(1));
    int64_t words = 0;
    for (const PatternRun& run : runs) {
      backend_.screens().CheckPattern(run, tally_.data());
      words += run.count;
    }
    Note(step, tally_.Download().front(), words);
  }

  void Note(v1::SweepStep step, const PatternTally& tally, int64_t words) {
    if (!std::cmp_equal(tally.checked, words)) ++miscounts_;
    is_right_ = is_right_ && tally.wrong == 0;
    for (uint64_t i = 0; i < std::min<uint64_t>(tally.wrong, PatternTally::kMostKept); ++i) {
      v1::MemoryFault& fault = *locations_.add_memory();
      fault.set_offset(
          static_cast<int64_t>(static_cast<uint64_t>(tally.kept[i].index) * kWordBytes));
      fault.set_step(step);
      for (int bit = 0; bit < 64; ++bit) {
        if (((tally.kept[i].wrong_bits >> bit) & 1) != 0) fault.add_bits(bit);
      }
    }
  }

  Backend& backend_;
  DeviceArray<PatternTally> tally_;
  std::vector<Buffer> buffers_;
  std::vector<PatternRun> runs_;
  bool is_right_ = true;
  int miscounts_ = 0;  // The checks that did not count exactly the words that they were given.
  v1::Locations locations_;
};

class MemoryWorkload final : public UnitWorkload {
 public:
  MemoryWorkload(Backend& backend, const v1::MemoryCase& memory, std::function<bool()> sees_others)
      : backend_(backend), memory_(memory), sees_others_(std::move(sees_others)) {}

  double WarmUp() override { return 0; }

  // It reports no time, since that depends on what is free, and so compares with no peer's.
  double Execute(Drill& drill, Tally& tally) override {
    drill.BeginExecution(kMemoryUnit);
    const bool is_held = IsHeld();
    const int64_t bytes = BytesToSweep(is_held);
    Sweep sweep(backend_, bytes, KeyOfSeed(memory_.seed() + executions_++));
    sweep.CheckPatterns(drill);
    sweep.CheckCopies();
    reach_.set_memory_bytes(backend_.info().memory_bytes);
    reach_.set_swept_bytes(executions_ == 1 ? bytes : std::min(bytes, reach_.swept_bytes()));
    reach_.set_was_held(reach_.was_held() || is_held);
    sweep.Report(tally);
    return 0;
  }

  void AddReach(v1::Outcome& outcome) const override {
    if (reach_.swept_bytes() > 0) *outcome.mutable_sweep() = reach_;
  }

 private:
  // Where the driver lists no processes, more used memory than our own context needs gives them
  // away.
  bool IsHeld() const {
    constexpr int64_t kOwnBytes = 2048 * kMebibyte;
    const int64_t whole = backend_.info().memory_bytes;
    return sees_others_() ||
           (whole > 0 && whole - backend_.SpareBytes() > std::max(kOwnBytes, whole / 20));
  }

  int64_t BytesToSweep(bool is_held) const {
    const int64_t free = backend_.FreeBytes();
    if (free < kLeastFreeBytes) throw TooLittleMemory("a sweep", kLeastFreeBytes, free);
    // The first mebibyte is left for the tally.
    int64_t bytes = (free - kMebibyte) / 100 * memory_.percent();
    if (is_held || backend_.info().memory_bytes == 0) bytes = std::min(bytes, kModestBytes);
    if (is_held) bytes = std::min(bytes, free / 20);
    return std::max(bytes / kMebibyte, int64_t{1}) * kMebibyte;
  }

  Backend& backend_;
  const v1::MemoryCase& memory_;
  std::function<bool()> sees_others_;
  uint64_t executions_ = 0;
  v1::SweepReach reach_;
};

}  // namespace

std::unique_ptr<Workload> MakeMemoryWorkload(Backend& backend, const v1::MemoryCase& memory,
                                             std::function<bool()> sees_others) {
  return std::make_unique<MemoryWorkload>(backend, memory, std::move(sees_others));
}

}  // namespace reprofarm
