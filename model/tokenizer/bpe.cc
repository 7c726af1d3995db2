#include "model/tokenizer/bpe.h"

#include <algorithm>
#include <queue>

#include "base/format/printable.h"
#include "model/tokenizer/components.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

constexpr int32_t kMergedAway = -1;

void RefuseUnsupported(const JsonValue& model) {
  const std::optional<JsonValue> type = model.Find("type");
  if (type && type->String() != "BPE") throw UnsupportedName(*type, "BPE");
  const std::optional<JsonValue> dropout = model.Find("dropout");
  if (dropout && dropout->Number(0, 1) > 0) throw dropout->Bad("random tokens cannot be compared");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const std::optional<JsonValue> affix = model.Find(key);
    if (affix && !affix->String().empty()) throw affix->Bad("is not supported");
  }
}

// Returns a spelling such as "<0x0A>".
std::string ByteTokenSpelling(int byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return Cat("<0x", kDigits[byte / 16], kDigits[byte % 16], '>');
}

// A merge is "a b" or ["a", "b"]; only the second form can hold a space.
std::pair<std::string, std::string> ReadPair(const JsonValue& merge) {
  if (!merge.IsString()) {
    const std::vector<JsonValue> parts = merge.Items();
    if (parts.size() == 2) return {parts[0].String(), parts[1].String()};
  } else if (const std::string& text = merge.String(); std::ranges::count(text, ' ') == 1) {
    return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
  }
  throw merge.Bad("must name two tokens");
}

}  // namespace

BytePairModel::BytePairModel(const JsonValue& model) : place_(model) {
  RefuseUnsupported(model);
  ReadVocabulary(model.Get("vocab"));
  ReadMerges(model.Get("merges"));
  if (model.BoolOr("byte_fallback", false)) {
    for (int byte = 0; byte < 256; ++byte) byte_ids_[byte] = Find(ByteTokenSpelling(byte));
  }
  if (const auto unknown = model.Find("unk_token")) {
    unknown_spelling_ = unknown->String();
    unknown_id_ = Find(unknown->String());
  }
  fuses_unknowns_ = model.BoolOr("fuse_unk", false);
  prefers_whole_words_ = model.BoolOr("ignore_merges", false);
}

void BytePairModel::ReadVocabulary(const JsonValue& vocabulary) {
  for (const auto& [spelling, value] : vocabulary.Members()) {
    if (spelling.size() > kMaxTokenBytes) {
      throw vocabulary.Bad('"', Printable(spelling, 20), "\" is longer than ", kMaxTokenBytes,
                           " bytes");
    }
    const int32_t id = ReadTokenId(value);
    if (!spellings_.emplace(id, spelling).second) throw value.Bad("the id ", id, " is used twice");
    ids_.emplace(spelling, id);
  }
}

// A merge's rank is its position in the list. If it is listed twice, the last position counts.
void BytePairModel::ReadMerges(const JsonValue& merges) {
  int32_t rank = 0;
  for (const JsonValue& merge : merges.Items()) {
    if (merge.IsString() && merge.String().starts_with("#version")) continue;
    const auto id = [&](const std::string& spelling) {
      if (const std::optional<int32_t> found = Find(spelling)) return *found;
      throw merge.Bad("the token \"", Printable(spelling, 60), "\" is not in the vocabulary");
    };
    const auto [left, right] = ReadPair(merge);
    const std::pair key{id(left), id(right)};
    merges_[key] = {.rank = rank++, .merged = id(left + right)};
  }
}

void BytePairModel::AppendTokens(const std::string& word, Tokens& tokens) const {
  if (const std::optional<int32_t> id = prefers_whole_words_ ? Find(word) : std::nullopt) {
    tokens.push_back(*id);
  } else {
    AppendMerged(Symbols(word), tokens);
  }
}

// Returns the tokens of a word before any merging. A character becomes the first of these that
// exists: its own token, the tokens of its bytes, the unknown token, or nothing. As in the library,
// an unknown token comes after the byte tokens of any characters that directly follow it.
Tokens BytePairModel::Symbols(std::string_view word) const {
  Tokens symbols;
  bool is_unknown_waiting = false;
  const auto flush = [&] {
    if (std::exchange(is_unknown_waiting, false)) symbols.push_back(UnknownId());
  };
  while (!word.empty()) {
    const std::string character(FrontCharacter(word));
    word.remove_prefix(character.size());
    if (const std::optional<int32_t> id = Find(character)) {
      flush();
      symbols.push_back(*id);
    } else if (!AppendByteTokens(character, symbols) && unknown_spelling_) {
      if (!fuses_unknowns_) flush();
      is_unknown_waiting = true;
    }
  }
  flush();
  return symbols;
}

// Appends a token for each byte. If a byte has no token, appends nothing and returns false.
bool BytePairModel::AppendByteTokens(std::string_view character, Tokens& symbols) const {
  const size_t before = symbols.size();
  for (const unsigned char byte : character) {
    const std::optional<int32_t> id = byte_ids_[byte];
    if (!id) {
      symbols.resize(before);
      return false;
    }
    symbols.push_back(*id);
  }
  return true;
}

// A file may name an unknown token that it lacks, as long as no text needs it.
int32_t BytePairModel::UnknownId() const {
  if (unknown_id_) return *unknown_id_;
  throw place_.Bad("the text needs the unk_token \"", Printable(unknown_spelling_.value_or(""), 60),
                   "\", which is not in the vocabulary");
}

// The pair of the lowest rank merges first, and among equals the leftmost does. A queued pair is
// skipped if its symbols have changed since it was queued.
void BytePairModel::AppendMerged(Tokens symbols, Tokens& tokens) const {
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<int32_t> next(count);
  std::vector<int32_t> previous(count);
  using Candidate = std::pair<int32_t, int32_t>;  // It holds the rank and the left position.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto merge_at = [&](int32_t left) -> const Merge* {
    if (left < 0 || next[left] == count) return nullptr;
    const auto found = merges_.find({symbols[left], symbols[next[left]]});
    return found == merges_.end() ? nullptr : &found->second;
  };
  const auto consider = [&](int32_t left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (int32_t i = 0; i < count; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    consider(i);
  }
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[left] = merge->merged;
    symbols[next[left]] = kMergedAway;
    next[left] = next[next[left]];
    if (next[left] < count) previous[next[left]] = left;
    consider(previous[left]);
    consider(left);
  }
  std::ranges::remove_copy(symbols, std::back_inserter(tokens), kMergedAway);
}

std::optional<int32_t> BytePairModel::Find(const std::string& spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* BytePairModel::Spelling(int32_t id) const {
  const auto found = spellings_.find(id);
  return found == spellings_.end() ? nullptr : &found->second;
}

}  // namespace reprofarm
