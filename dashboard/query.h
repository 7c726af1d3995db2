// Reads the parameters of a request, which follow the "?" in its URL.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprofarm {

// Returns nothing unless the text holds only digits and the number fits.
std::optional<int64_t> ParseWholeNumber(std::string_view text);

// An empty value counts as absent, because a form sends its empty fields.
class Query {
 public:
  Query() = default;
  explicit Query(std::string_view text);

  std::string Text(const std::string& key) const;
  // These throw ErrorKind::kBadInput for a value that is not allowed. The first choice is the
  // default.
  int64_t Number(const std::string& key, int64_t fallback, int64_t least, int64_t most) const;
  std::string Choice(const std::string& key, const std::vector<std::string>& choices) const;

  // Returns the encoded query with this one value changed.
  std::string With(const std::string& key, const std::string& value) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace reprofarm
