// Times a whole model.
#pragma once

#include <cstdint>

#include "model/engine/device_model.h"

namespace reprofarm {

struct ModelWork {
  int64_t batch = 1;
  int64_t prompt_tokens = 1;
  int64_t new_tokens = 2;  // At least 2: the first comes with the prefill.
};

struct ModelTimings {
  // On the device, digests included.
  double microseconds = 0;
  double prefill_microseconds = 0;
  double step_microseconds = 0;    // Of each later token, for the whole batch.
  double digest_microseconds = 0;  // In all, timed apart.

  int64_t step_weight_bytes = 0;  // That a step's products read, as the device holds them.
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t peak_bytes = 0;  // Of all buffers.
};

// Warms up with a short run, and times one whole one.
ModelTimings TimeModel(DeviceModel& model, const ModelWork& work, const Progress& progress);

}  // namespace reprofarm
