// From the regular expressions of the tokenizers library, which are Oniguruma's, to PCRE2's.
#pragma once

#include <string>
#include <string_view>

#include "model/tokenizer/limits.h"

namespace reprofarm {

// The two dialects give different meanings to much of the same syntax, so this takes only what they
// agree on, and throws ErrorKind::kBadInput, naming the construct, for the rest.
std::string TranslateRegex(std::string_view regex, const JsonPlace& place);

}  // namespace reprofarm
