#include "base/format/suggest.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/text.h"

namespace reprofarm {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Suggest(std::string_view word, std::span<const std::string> choices) {
  const auto distance = [&](const std::string& choice) { return EditDistance(word, choice); };
  const auto closest = std::ranges::min_element(choices, {}, distance);
  if (closest != choices.end() && distance(*closest) <= (word.size() + 1) / 3) {
    return Cat("; did you mean \"", *closest, "\"?");
  }
  return Cat("; the choices are ", Join(choices, ", "));
}

}  // namespace reprofarm
