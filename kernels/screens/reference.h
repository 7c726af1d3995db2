// What one multiprocessor gives in a screen, computed on the calling thread.
#pragma once

#include <span>

#include "kernels/screens/screens.h"
#include "kernels/tensor_cores/generations.h"

namespace reprofarm::reference {

struct ScreenInputs {
  uint64_t key = 0;
  TensorRule rule;  // For a tensor unit.
  ScreenFault fault;
  int sm = 0;  // It matters only to the fault.
};

// The unit must be specified. `words` has kScreenWords elements.
void Screen(const Unit& unit, const ScreenInputs& inputs, std::span<uint32_t> words);

}  // namespace reprofarm::reference
