// Fire drills: faults that an agent injects into its own real work, to show that the farm sees
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/worker/drill_aim.h"
#include "kernels/trace.h"

namespace reprofarm {

class Drill {
 public:
  static const std::vector<std::string>& Names();

  // One of Names(), or empty for no drill. Settings may follow, such as "flip:sm=17,unit=fp32";
  // docs/concepts.md lists them. Throws ErrorKind::kBadInput.
  explicit Drill(const std::string& text = "");

  // Call it before each try of a task. On a GPU, a stray read throws, and leaves CUDA unusable.
  void BeginTask(Backend& backend, int attempt) const;
  // Call it before each checked execution, with the unit of a screen or a sweep. It may never
  // return.
  void BeginExecution(std::string_view unit = "");
  // Call it once in the execution's timed part.
  void Delay() const;
  // Call it on each output of the execution, while that is still on the device.
  void Corrupt(Backend& backend, const Matrix& output) const;
  // For a product that checks itself, use this in place of Corrupt: it flips an accumulator's bit.
  SelfCheck PlantedFlip() const;

  // For a screen. Call DiscountHit if the multiprocessor that it aims at did not run.
  ScreenFault PlantedFault() const;
  // For a sweep: call it once its first pattern is written.
  void Corrupt(Backend& backend, std::span<const PatternRun> runs) const;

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

  // A drill that is aimed at an operation ignores the calls above. Pass every traced operation to
  // this overload of Corrupt.
  bool is_aimed() const { return !aim_.operation.empty(); }
  void Corrupt(Backend& backend, const TracePoint& point) const;

 private:
  bool DisturbsEveryOutput() const { return corrupting_ && !is_aimed(); }
  void Spoil(Backend& backend, float* element, int64_t bit) const;
  void NoteHit() const;

  std::string name_;
  DrillAim aim_;
  int64_t executions_ = 0;
  int64_t executions_in_aim_ = 0;
  bool corrupting_ = false;
  // These are mutable because counting does not change what the drill does.
  mutable int64_t hits_ = 0;
  mutable int64_t last_execution_hit_ = -1;
};

}  // namespace reprofarm
