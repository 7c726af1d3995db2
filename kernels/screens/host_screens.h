// The screens of a CPU. Each core that the process may use does the reference's work.
#pragma once

#include <optional>

#include "kernels/screens/screens.h"
#include "kernels/tensor_cores/generations.h"

namespace reprofarm {

class HostScreens final : public Screens {
 public:
  explicit HostScreens(std::optional<GpuGeneration> emulated = std::nullopt)
      : emulated_(emulated) {}

  int Multiprocessors() const override;
  void Require(const Unit& unit) const override;
  void Launch(const Unit& unit, const ScreenLaunch& launch) override;

  void WritePattern(const PatternRun& run) override;
  void CheckPattern(const PatternRun& run, PatternTally* tally) override;

 private:
  std::optional<GpuGeneration> emulated_;
};

}  // namespace reprofarm
