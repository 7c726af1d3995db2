// Byte-level byte-pair encoding: the `model` of a tokenizer.json.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

class BytePairModel {
 public:
  explicit BytePairModel(const JsonValue& model);

  void AppendTokens(std::string_view word, std::vector<int32_t>& tokens) const;
  // Empty for an unknown id.
  std::string BytesOfToken(int32_t id) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t merged;
  };

  void ReadMerges(const JsonValue& merges);
  std::optional<int32_t> Find(const std::string& spelling) const;
  const Merge* FindMerge(int32_t left, int32_t right) const;

  // The vocabulary spells each byte as one printable character.
  std::array<std::string, 256> byte_spellings_;
  std::unordered_map<std::string, int32_t> ids_;
  std::unordered_map<int32_t, std::string> spellings_;
  std::unordered_map<uint64_t, Merge> merges_;
  bool prefers_whole_words_ = false;
  std::optional<int32_t> unknown_;
  bool fuses_unknowns_ = false;
};

}  // namespace reprofarm
