#include <algorithm>

#include "base/text.h"
#include "model/hub/hub.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxPartLength = 96;
constexpr size_t kMaxRevisionLength = 200;

bool Has(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

bool IsWordCharacter(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || character == '_';
}

// Whether this can name an organisation or a model. "--" is refused: it is the slash in the cache.
bool IsNamePart(std::string_view part) {
  const auto is_allowed = [](char character) {
    return IsWordCharacter(character) || character == '-' || character == '.';
  };
  return !part.empty() && part.size() <= kMaxPartLength && IsWordCharacter(part.front()) &&
         IsWordCharacter(part.back()) && std::ranges::all_of(part, is_allowed) &&
         !Has(part, "--") && !Has(part, "..");
}

bool IsRepository(std::string_view text) {
  const size_t slash = text.find('/');
  return !text.ends_with(".git") && IsNamePart(text.substr(0, slash)) &&
         (slash == std::string_view::npos || IsNamePart(text.substr(slash + 1)));
}

// Whether git allows this name for a branch, which makes it a safe path below refs/.
bool IsRevision(std::string_view text) {
  const auto is_allowed = [](char character) {
    return static_cast<unsigned char>(character) > ' ' && !Has("\x7F~^:?*[\\", {&character, 1});
  };
  const std::string path = Cat('/', text, '/');
  return text.size() <= kMaxRevisionLength && std::ranges::all_of(text, is_allowed) &&
         !Has(path, "//") && !Has(path, "/.") && !Has(path, "..");
}

}  // namespace

std::optional<HubName> HubName::Parse(std::string_view text) {
  const size_t at = text.find('@');
  HubName name{.repository = std::string(text.substr(0, at))};
  if (at != std::string_view::npos) name.revision = text.substr(at + 1);
  if (!IsRepository(name.repository) || !IsRevision(name.revision)) return std::nullopt;
  return name;
}

std::string HubName::Text() const {
  return revision == "main" ? repository : Cat(repository, '@', revision);
}

}  // namespace reprofarm
