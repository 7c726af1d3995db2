// Reads JSON that users supply. Every accessor checks its type and range, and throws
// ErrorKind::kBadInput with the file and the place: `config.json: rope_scaling.factor: ...`.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/system/files.h"

namespace reprofarm {

// Refers to one value of a document, and keeps the document alive.
class JsonValue {
 public:
  // Refuses duplicate keys and deep nesting. `source` names the text in errors. The NaN and
  // Infinity that Python writes are accepted, but they become objects, so Number() refuses them.
  static JsonValue Parse(std::string_view text, std::string source);
  static JsonValue Read(const Path& path);

  bool IsString() const;
  bool IsList() const;
  bool IsObject() const;

  bool Bool() const;
  int64_t Integer(int64_t low, int64_t high) const;
  double Number(double low, double high) const;
  const std::string& String() const;
  std::vector<JsonValue> Items() const;
  std::vector<std::pair<std::string, JsonValue>> Members() const;

  JsonValue Get(std::string_view key) const;
  // Returns nothing if the member is absent or null.
  std::optional<JsonValue> Find(std::string_view key) const;
  // Returns true if the member is present and null.
  bool IsNull(std::string_view key) const;
  bool BoolOr(std::string_view key, bool fallback) const;

  template <typename... Parts>
  Error Bad(const Parts&... parts) const {
    return BadInput(Where(), ": ", parts...);
  }

 private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json& value,
            std::string place);
  JsonValue Member(const nlohmann::json& value, std::string_view key) const;
  void Expect(bool condition, std::string_view expected) const;
  std::string Where() const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string place_;
};

// Throws if `start`, the beginning of a file, is that of a Git LFS pointer.
void RefuseLfsPointer(std::string_view start, const Path& path);

}  // namespace reprofarm
