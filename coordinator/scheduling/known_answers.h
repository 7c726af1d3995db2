// The digests that ship in the binary.
#pragma once

#include "base/crypto.h"

namespace reprofarm {

// The digest that ships in known_answers.txt for this case id, or an empty one.
Digest KnownAnswer(const Digest& case_id);

}  // namespace reprofarm
