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
  // These are times on the device. They include the fingerprints of the logits.
  double microseconds = 0;
  double prefill_microseconds = 0;
  double step_microseconds = 0;    // One decoding step of the whole batch.
  double digest_microseconds = 0;  // All fingerprints and hashing, timed separately.

  int64_t step_weight_bytes = 0;  // The bytes on the device that one step's products read.
  int64_t weight_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t peak_bytes = 0;  // The peak total of all buffers.
};

// Warms up with a short generation, and then times one whole generation.
ModelTimings TimeModel(DeviceModel& model, const ModelWork& work, const Progress& progress);

}  // namespace reprofarm
