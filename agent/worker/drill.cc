#include "agent/worker/drill.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>
#include <utility>

#include "base/format/suggest.h"

namespace reprofarm {
namespace {

void DisableCoreDump() { prctl(PR_SET_DUMPABLE, 0); }

void FlipBit(Backend& backend, float* element, int64_t bit) {
  uint32_t bits = 0;
  backend.Download(element, std::as_writable_bytes(std::span(&bits, 1)));
  bits ^= uint32_t{1} << bit;
  backend.Upload(std::as_bytes(std::span(&bits, 1)), element);
}

}  // namespace

const std::vector<std::string>& Drill::Names() {
  static const std::vector<std::string> kNames = {"flip",  "intermittent", "hang",
                                                  "crash", "stray",        "slow"};
  return kNames;
}

Drill::Drill(const std::string& text) : name_(text.substr(0, text.find(':'))) {
  if (!text.empty() && std::ranges::count(Names(), name_) == 0) {
    throw BadInput("unknown fault \"", name_, '"', Suggest(name_, Names()));
  }
  if (name_ == text) return;
  if (name_ != "flip" && name_ != "intermittent") throw BadInput("only a flip can be aimed");
  aim_ = ParseAim(text.substr(name_.size() + 1));
}

Drill::Aim Drill::ParseAim(const std::string& text) {
  Aim aim;
  const std::map<std::string, int64_t*> numbers = {{"layer", &aim.layer},
                                                   {"position", &aim.position},
                                                   {"column", &aim.column},
                                                   {"bit", &aim.bit}};
  std::istringstream settings(text);
  bool is_sound = true;
  for (std::string setting; is_sound && std::getline(settings, setting, ',');) {
    const std::string key = setting.substr(0, setting.find('='));
    const std::string value = setting.substr(std::min(key.size() + 1, setting.size()));
    if (key == "operation") {
      aim.operation = value;
    } else if (const auto number = numbers.find(key); number != numbers.end()) {
      const auto [end, status] =
          std::from_chars(value.data(), value.data() + value.size(), *number->second);
      is_sound = status == std::errc() && *end == '\0' && *number->second >= 0;
    } else {
      is_sound = false;
    }
  }
  if (!is_sound || aim.operation.empty() || aim.bit > 31) {
    throw BadInput("aim a flip like this: ",
                   "flip:layer=1,operation=down,position=2,column=17,bit=20");
  }
  return aim;
}

void Drill::BeginTask(Backend& backend, int attempt) const {
  if (name_ != "stray" || attempt > 1) return;
  ++hits_;
  DisableCoreDump();
  constexpr int64_t kColumns = 1024;
  backend.FingerprintRows(Tensor::RowMajor(nullptr, DType::kF32, 1, kColumns));
}

void Drill::BeginExecution() {
  constexpr int64_t kIntermittentPeriod = 4;
  if (name_ == "crash") {
    DisableCoreDump();
    std::abort();
  }
  while (name_ == "hang") pause();
  corrupting_ =
      name_ == "flip" || (name_ == "intermittent" && executions_ % kIntermittentPeriod == 1);
  ++executions_;
}

void Drill::Delay() const {
  if (name_ != "slow") return;
  NoteHit();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

bool Drill::StopsWorker(int attempt) const {
  return name_ == "crash" || name_ == "hang" || (name_ == "stray" && attempt <= 1);
}

void Drill::DiscountHit() {
  if (std::exchange(last_execution_hit_, -1) == executions_) --hits_;
}

void Drill::NoteHit() const {
  if (std::exchange(last_execution_hit_, executions_) != executions_) ++hits_;
}

void Drill::Corrupt(const std::function<void()>& flip) const {
  if (!corrupting_ || aim_) return;
  NoteHit();
  flip();
}

// Flips the lowest bit of every row's first element, so that the fault is the same in any batch.
void Drill::Corrupt(Backend& backend, const Matrix& output) const {
  for (int64_t row = 0; corrupting_ && !aim_ && row < output.rows; ++row) {
    NoteHit();
    FlipBit(backend, output.Row(row), 0);
  }
}

// The bit is high enough to survive the final rounding.
SelfCheck Drill::PlantedFlip() const {
  constexpr int kBit = 30;
  if (!corrupting_ || aim_) return {};
  NoteHit();
  return {.flip_m = 0, .flip_n = 0, .flip_bit = kBit};
}

void Drill::Corrupt(Backend& backend, const TracePoint& point) const {
  if (!corrupting_ || !aim_ || point.layer != aim_->layer || point.operation != aim_->operation ||
      aim_->column >= point.output.columns) {
    return;
  }
  for (int64_t row = 0; row < std::ssize(point.tokens); ++row) {
    if (point.tokens[row].position != aim_->position) continue;
    NoteHit();
    FlipBit(backend, point.output.Row(row) + aim_->column, aim_->bit);
  }
}

}  // namespace reprofarm
