// The advice that comes with a finding. Each command in it runs as printed, given credentials.
#pragma once

#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// What an operator should do about the finding.
std::string NextStep(const v1::Finding& finding);
// The same for a reader who has the whole explanation in front of them.
std::string NextStepBesideExplanation(const v1::Finding& finding);

// Whether the text is one word to a shell, and is no flag.
bool IsPlainWord(std::string_view text);

// Whether the finding is about outputs that only a vendor's library or a user's program computed.
bool IsAboutALibrary(const v1::Finding& finding);

}  // namespace reprofarm
