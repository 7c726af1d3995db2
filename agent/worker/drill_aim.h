// The settings that follow a drill's name, and say where and how often it strikes.
#pragma once

#include <cstdint>
#include <string>

#include "kernels/screens/screens.h"
#include "kernels/trace.h"

namespace reprofarm {

struct DrillAim {
  // Reads settings such as "sm=17,unit=fp32". Throws ErrorKind::kBadInput.
  static DrillAim Parse(const std::string& drill, const std::string& settings);

  bool IsAtScreens() const {
    return sm != ScreenFault::kAll || band != ScreenFault::kAll || !unit.empty();
  }

  int64_t every = 0;  // It strikes one execution in so many. If 0, the drill's name decides.
  int64_t bit = 0;

  // For one of a model's operations.
  std::string operation;
  int64_t layer = TracePoint::kOutsideLayers;
  int64_t position = 0;
  int64_t column = 0;

  // For screens.
  std::string unit;
  int64_t sm = ScreenFault::kAll;
  int64_t band = ScreenFault::kAll;

  int64_t offset = 0;  // For a sweep, in bytes.
};

}  // namespace reprofarm
