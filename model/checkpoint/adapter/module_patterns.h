// Matches the names of modules against the patterns of an adapter's config, as peft does.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

class ModulePatterns {
 public:
  // Each of these gives its pattern the next number, from 0 on. `place` is blamed for a bad one.
  // This one matches a name that equals `ending`, or ends with a dot and then `ending`.
  void AddEnding(const std::string& ending);
  // This one does the same for a regular expression in Python's syntax.
  void AddEndingRegex(const std::string& regex, const JsonValue& place);
  void AddWholeRegex(const std::string& regex, const JsonValue& place);

  // Returns the numbers of the patterns that match.
  std::vector<size_t> Matches(std::string_view name) const;
  bool HasMatch(std::string_view name) const { return !Matches(name).empty(); }

 private:
  class Regex;

  size_t count_ = 0;
  // A config may name thousands of modules, so plain names are looked up.
  std::map<std::string, size_t, std::less<>> endings_;
  std::vector<std::pair<std::shared_ptr<const Regex>, size_t>> regexes_;
};

}  // namespace reprofarm
