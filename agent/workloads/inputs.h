// The inputs of a case that is one operation, on a device.
#pragma once

#include "base/system/files.h"
#include "replay/generated.h"

namespace reprofarm {

// Generates the inputs, or reads them from the file in `uploads` that the case names.
SingleInputs MakeInputs(Backend& backend, const v1::Case& spec, const Path& uploads);

}  // namespace reprofarm
