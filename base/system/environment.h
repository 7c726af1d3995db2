// Reads environment variables.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>

namespace reprofarm {

struct Variable {
  std::string name;
  std::string value;
};

// The first of these environment variables that is set and not empty.
inline std::optional<Variable> FirstVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return Variable{.name = name, .value = value};
  }
  return std::nullopt;
}

}  // namespace reprofarm
