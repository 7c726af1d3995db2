// The threaded CPU back ends. Each instruction set supplies a table of kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

// Weights lie as [N / kCpuPanel][K][kCpuPanel]: a vector's lanes are outputs, and each runs through
// k in order, so the vector width changes no bit.
inline constexpr int kCpuPanelShift = 5;
inline constexpr int64_t kCpuPanel = int64_t{1} << kCpuPanelShift;
// The most rows of x that one call of `multiply_panel` takes.
inline constexpr int64_t kCpuRowBlock = 48;

// Each runs on one thread, and equals its namesake in reference.h.
struct SimdKernels {
  std::string_view name;
  // Computes the columns of y that belong to one panel of w.
  void (*multiply_panel)(const Product& product, int64_t panel);
  void (*attend_head)(const AttentionInput& input, int64_t row, int64_t head, float* out);
  void (*apply)(const Elementwise& operation, const float* y, int64_t count, float* out);
};

// Those that this processor can run, fastest first.
std::vector<const SimdKernels*> SupportedSimdKernels();

std::unique_ptr<Backend> MakeSimdBackend(const SimdKernels& kernels);

}  // namespace reprofarm
