#pragma once

#include "proto/task.pb.h"

namespace reprofarm {

// Bounds what an agent sent. An outcome that could pass for evidence without being any becomes a
// failure.
void Sanitize(v1::Outcome& outcome, bool is_probe);

}  // namespace reprofarm
