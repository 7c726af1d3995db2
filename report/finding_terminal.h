// Findings and explanations on a terminal.
#pragma once

#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// As a report shows it.
std::string FormatFinding(const v1::Finding& finding);

// Both parties, and the first elements.
std::string FormatExplanation(const v1::Explanation& explanation);

}  // namespace reprofarm
