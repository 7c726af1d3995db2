#include "coordinator/known_answers.h"

#include "base/embedded.h"
#include "base/format.h"
#include "base/text.h"

namespace reprofarm {

Digest KnownAnswer(const Digest& case_id) {
  const std::string_view table = EmbeddedFile("coordinator/known_answers.txt");
  const std::string line_start = Cat('\n', Hex(case_id), ' ');
  const size_t found = table.find(line_start);
  if (found == std::string_view::npos) return "";
  Digest answer;
  for (size_t i = found + line_start.size(); answer.size() < kDigestBytes; i += 2) {
    answer += static_cast<char>(std::stoi(std::string(table.substr(i, 2)), nullptr, 16));
  }
  return answer;
}

}  // namespace reprofarm
