#include "proto/limits.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/format/printable.h"

namespace reprofarm {

void CheckRange(std::string_view what, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) {
    throw BadInput(what, " is ", value, "; it must be from ", low, " to ", high);
  }
}

void CheckName(std::string_view what, std::string_view name) {
  if (name.empty() || std::ssize(name) > kMaxNameBytes || Printable(name) != name) {
    throw BadInput(what, " must be 1 to ", kMaxNameBytes,
                   " bytes of text with no control characters, not \"", Printable(name, 40), '"');
  }
}

void CheckCommandName(std::string_view name) {
  CheckName("a command's name", name);
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (!std::ranges::all_of(name, is_plain)) {
    throw BadInput("a command's name may have only letters, digits and -_. and not \"", name, '"');
  }
}

}  // namespace reprofarm
