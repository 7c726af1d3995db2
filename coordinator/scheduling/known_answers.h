// The digests that ship in the binary.
#pragma once

#include "base/crypto.h"
#include "proto/suite.pb.h"

namespace reprofarm {

// The digest that ships in known_answers.txt for this case id, or an empty one.
Digest KnownAnswer(const Digest& case_id);

// What stands there in place of the case's id, if the answer is for some architectures alone.
Digest AnswerKey(const Digest& case_id, const v1::Expectation& expectation);

}  // namespace reprofarm
