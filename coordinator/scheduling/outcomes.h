// Validates the outcomes that agents send.
#pragma once

#include "proto/task.pb.h"

namespace reprofarm {

// Limits the size of what an agent sent, and turns a malformed outcome into a failure.
void Sanitize(v1::Outcome& outcome, bool is_probe);

}  // namespace reprofarm
