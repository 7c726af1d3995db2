// Finds NaNs among the bytes of a tensor.
#pragma once

#include <string_view>

namespace reprofarm {

// `type` is a safetensors type name, or "C128". `bytes` must be whole elements. Integers and floats
// of under eight bits have no NaN.
bool HoldsNan(std::string_view type, std::string_view bytes, bool is_big_endian = false);

// Whether any value of that type is a NaN.
bool CanHoldNan(std::string_view type);

}  // namespace reprofarm
