// Finds NaNs among the bytes of a tensor.
#pragma once

#include <string_view>

namespace reprofarm {

// `type` is a name of safetensors, or "C128". The bytes are whole elements. Integers and the floats
// of under eight bits have no NaN.
bool HoldsNan(std::string_view type, std::string_view bytes, bool is_big_endian = false);

// Whether any value of that type is a NaN.
bool CanHoldNan(std::string_view type);

}  // namespace reprofarm
