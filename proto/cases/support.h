// Which devices have the hardware for a case, and where its bits are defined.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kernels/math/tensor_types.h"
#include "proto/suite.pb.h"

namespace reprofarm {

using EnvironmentSettings = google::protobuf::Map<std::string, std::string>;

// The architecture whose tensor cores a device has: its own, or the one that it emulates.
std::string TensorArchitecture(std::string_view architecture, const EnvironmentSettings& settings);

// The type that the case multiplies on tensor cores, if it needs one.
std::optional<TensorType> TensorTypeOf(const v1::Case& spec);

// Whether a device of this architecture, with these settings, has what the case needs.
bool ExistsOn(const v1::Case& spec, std::string_view architecture,
              const EnvironmentSettings& settings = {});

// Whether a vendor's library computes the case's products.
bool UsesLibrary(const v1::Case& spec);

// Whether the case has other right bits on each GPU architecture.
bool DiffersByArchitecture(const v1::Case& spec);

// Whether the model of the architecture's tensor cores was confirmed on hardware, for such values
// as the case has. If not, a mismatch with the model blames nobody.
bool HasConfirmedRule(const v1::Case& spec, std::string_view architecture);

}  // namespace reprofarm
