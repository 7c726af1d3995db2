// Findings and explanations on a terminal.
#pragma once

#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// Formats a finding as a report shows it.
std::string FormatFinding(const v1::Finding& finding);

// Formats both parties, and the first differing elements.
std::string FormatExplanation(const v1::Explanation& explanation);

}  // namespace reprofarm
