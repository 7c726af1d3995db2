#include "coordinator/scheduling/known_answers.h"

#include "base/embedded.h"
#include "base/format/hex.h"
#include "base/text.h"

namespace reprofarm {

Digest KnownAnswer(const Digest& case_id) {
  const std::string_view table = EmbeddedFile("coordinator/scheduling/known_answers.txt");
  const std::string line_start = Cat('\n', Hex(case_id), ' ');
  const size_t found = table.find(line_start);
  if (found == std::string_view::npos) return "";
  return FromHex(table.substr(found + line_start.size(), 2 * kDigestBytes)).value_or("");
}

Digest AnswerKey(const Digest& case_id, const v1::Expectation& expectation) {
  return expectation.architectures().empty() ? case_id
                                             : Sha256::Of(case_id + expectation.architectures(0));
}

}  // namespace reprofarm
