// The advice that comes with a finding.
#pragma once

#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// What an operator should do about the finding.
std::string NextStep(const v1::Finding& finding);

}  // namespace reprofarm
