// Collects the places at which a device was found wrong.
#pragma once

#include "proto/hardware.pb.h"

namespace reprofarm {

inline constexpr int kMostLocations = 16;
// It stands for a memory sweep in lists of units.
inline constexpr const char* kMemoryUnit = "memory";

// Adds the places that `all` lacks, up to kMostLocations of each kind, and joins the bands and the
// bits of those that it has. Returns whether that changed it.
bool MergeLocations(v1::Locations& all, const v1::Locations& more);

}  // namespace reprofarm
