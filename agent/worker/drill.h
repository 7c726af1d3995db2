// Fire drills: faults that an agent injects into its own real work, to show that the farm sees
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/trace.h"

namespace reprofarm {

class Drill {
 public:
  static const std::vector<std::string>& Names();

  // One of Names(), or empty for no drill. A flip may be aimed at one of a model's operations:
  // "flip:layer=1,operation=down,position=2,column=17,bit=20". Throws ErrorKind::kBadInput.
  explicit Drill(const std::string& text = "");

  // Call it before each try of a task. On a GPU, a stray read throws, and leaves CUDA unusable.
  void BeginTask(Backend& backend, int attempt) const;
  // Call it before each checked execution. It may never return.
  void BeginExecution();
  // Call it once in the execution's timed part.
  void Delay() const;
  // Call it on each output of the execution, while that is still on the device.
  void Corrupt(Backend& backend, const Matrix& output) const;
  // For a product that checks itself, use this in place of Corrupt: it flips an accumulator's bit.
  SelfCheck PlantedFlip() const;

  // For an output that is on no device: calls `flip` if this execution is to be wrong.
  void Corrupt(const std::function<void()>& flip) const;

  bool is_on() const { return !name_.empty(); }
  // The number of executions that the drill has disturbed so far.
  int64_t hits() const { return hits_; }
  // Takes back this execution's hit, if any. Call it when the hit changed no output.
  void DiscountHit();
  // Whether the drill crashes or hangs the worker on this try, so the supervisor must count the
  // hit.
  bool StopsWorker(int attempt) const;

  // An aimed drill ignores the calls above. Pass every traced operation to this overload of
  // Corrupt.
  bool is_aimed() const { return aim_.has_value(); }
  void Corrupt(Backend& backend, const TracePoint& point) const;

 private:
  struct Aim {
    int64_t layer = TracePoint::kOutsideLayers;
    std::string operation;
    int64_t position = 0;
    int64_t column = 0;
    int64_t bit = 0;
  };

  static Aim ParseAim(const std::string& text);

  void NoteHit() const;

  std::string name_;
  std::optional<Aim> aim_;
  int64_t executions_ = 0;
  bool corrupting_ = false;
  // These are mutable because counting does not change what the drill does.
  mutable int64_t hits_ = 0;
  mutable int64_t last_execution_hit_ = -1;
};

}  // namespace reprofarm
