// Times products with BF16 weights. The weights are rotated through enough copies that no cache
// holds them, and a figure is the median of several timed rounds.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace reprofarm {

struct WeightsShape {
  int64_t n = 0;
  int64_t k = 0;
};

// Returns the microseconds of one product for each row count. `vendor-bf16` is timed on its fastest
// path, with x and y in BF16 too. Throws ErrorKind::kNotFound if the device lacks the arithmetic.
std::vector<double> TimeGemms(Backend& backend, std::string_view arithmetic, WeightsShape shape,
                              std::span<const int64_t> row_counts);

// The device's peak rates, which no product should beat. Each is the best of several rounds.
struct Ceilings {
  double bytes_per_microsecond = 0;  // Reading memory.
  double fmas_per_microsecond = 0;   // In FP32.
};

Ceilings MeasureCeilings(Backend& backend);

}  // namespace reprofarm
