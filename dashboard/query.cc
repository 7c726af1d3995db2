#include "dashboard/query.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/format/printable.h"
#include "base/format/suggest.h"
#include "base/net/url.h"

namespace reprofarm {

std::optional<int64_t> ParseWholeNumber(std::string_view text) {
  int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc() || end != text.end() || text.starts_with('-')) return std::nullopt;
  return number;
}

Query::Query(std::string_view text) : values_(ParseQuery(text)) {}

std::string Query::Text(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : found->second;
}

int64_t Query::Number(const std::string& key, int64_t fallback, int64_t least, int64_t most) const {
  if (!values_.contains(key)) return fallback;
  const std::optional<int64_t> number = ParseWholeNumber(Text(key));
  if (number && *number >= least && *number <= most) return *number;
  throw BadInput(key, " must be a whole number from ", least,
                 most == INT64_MAX ? " on" : Cat(" to ", most), ", not \"",
                 Printable(Text(key), 40), '"');
}

std::string Query::Choice(const std::string& key, const std::vector<std::string>& choices) const {
  std::string value = values_.contains(key) ? Text(key) : choices.front();
  if (std::ranges::find(choices, value) != choices.end()) return value;
  throw BadInput("unknown value \"", Printable(value, 40), "\" of ", key, Suggest(value, choices));
}

std::string Query::With(const std::string& key, const std::string& value) const {
  std::map<std::string, std::string> changed = values_;
  changed[key] = value;
  std::vector<std::string> pairs;
  for (const auto& [name, text] : changed) {
    if (!text.empty()) pairs.push_back(Cat(PercentEncode(name), '=', PercentEncode(text)));
  }
  return Join(pairs, "&");
}

}  // namespace reprofarm
