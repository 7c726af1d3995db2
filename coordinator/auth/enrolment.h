// Enrolment, by which an agent gets the secret that lets it act for a device.
#pragma once

#include <string>

#include "base/error.h"
#include "coordinator/store/store.h"

namespace reprofarm {

inline constexpr int64_t kMaxDevices = 200'000;

// Throws ErrorKind::kBadInput if the Hello is malformed, or of a protocol that this release lacks.
void CheckHello(const v1::Hello& hello);

Error AlreadyHeld(const std::string& name);

// Trades an agents' token for the device's new secret. Throws ErrorKind::kInUse while another agent
// holds the device, and for `grace` after it was cut off.
std::string Enrol(Store& store, const std::string& token, const v1::Hello& hello, Duration grace,
                  Time now);

}  // namespace reprofarm
