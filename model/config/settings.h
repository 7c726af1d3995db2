// The keys of a decoder's config.json, over its family's defaults.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/json_reader.h"
#include "model/config/family.h"

namespace reprofarm {

inline constexpr int64_t kMaxLayers = 1024;
inline constexpr int64_t kMaxHeads = 1024;
inline constexpr int64_t kMaxWidth = int64_t{1} << 22;
inline constexpr int64_t kMaxPositions = int64_t{1} << 24;  // Each is exact as a float.
inline constexpr double kLeastSetting = 1e-6;
inline constexpr double kMaxSetting = 1e12;

// Every method throws ErrorKind::kBadInput for a value of the wrong type or range.
class ModelSettings {
 public:
  // Takes the whole file, and finds the text decoder in it. Throws if its family is not known.
  explicit ModelSettings(const JsonValue& file);

  const Family& family() const { return *family_; }
  // The decoder's own keys, without defaults.
  const JsonValue& stated() const { return stated_; }

  // A key that is absent or null has the family's default, if there is one.
  std::optional<JsonValue> Find(std::string_view key) const;
  JsonValue Get(std::string_view key) const;
  // For a key that null turns off.
  std::optional<JsonValue> FindUnlessNull(std::string_view key) const;

  bool Flag(std::string_view key) const;
  int64_t CountOr(std::string_view key, int64_t high, int64_t fallback) const;
  float FloatOr(std::string_view key, double low, float fallback) const;
  bool TiesEmbeddings() const;
  bool CapsLogits() const;

 private:
  const Wrapper* wrapper_;  // Null for a text model.
  JsonValue stated_;
  std::optional<bool> wrapper_ties_;
  const Family* family_;
  JsonValue defaults_;
};

}  // namespace reprofarm
