// The `model` of a tokenizer.json holds a vocabulary and the merges of byte-pair encoding (BPE).
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "model/tokenizer/limits.h"
#include "model/tokenizer/tokenizer.h"

namespace reprofarm {

class BytePairModel {
 public:
  explicit BytePairModel(const JsonValue& model);

  // `word` must be valid UTF-8. Takes O(n log n) time in its length.
  void AppendTokens(const std::string& word, Tokens& tokens) const;

  int64_t size() const { return std::ssize(ids_); }
  std::optional<int32_t> Find(const std::string& spelling) const;
  // Returns null for an unknown id.
  const std::string* Spelling(int32_t id) const;

 private:
  struct Merge {
    int32_t rank;
    int32_t merged;
  };

  void ReadVocabulary(const JsonValue& vocabulary);
  void ReadMerges(const JsonValue& merges);
  Tokens Symbols(std::string_view word) const;
  bool AppendByteTokens(std::string_view character, Tokens& symbols) const;
  int32_t UnknownId() const;
  void AppendMerged(Tokens symbols, Tokens& tokens) const;

  JsonPlace place_;
  std::unordered_map<std::string, int32_t> ids_;
  // These maps are ordered, because a file could choose ids that collide in a hash table.
  std::map<int32_t, std::string> spellings_;
  std::map<std::pair<int32_t, int32_t>, Merge> merges_;
  std::array<std::optional<int32_t>, 256> byte_ids_;  // They are set only with byte fallback.
  std::optional<std::string> unknown_spelling_;
  std::optional<int32_t> unknown_id_;
  bool fuses_unknowns_ = false;
  bool prefers_whole_words_ = false;
};

}  // namespace reprofarm
