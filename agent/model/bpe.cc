#include "agent/model/bpe.h"

#include <algorithm>
#include <limits>
#include <queue>

namespace reprofarm {
namespace {

constexpr int32_t kMergedAway = -1;

// Printable Latin-1 bytes stand for themselves; the others take U+0100 upward.
std::array<std::string, 256> ByteSpellings() {
  std::array<std::string, 256> spellings;
  int next_spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int code = is_printable ? byte : next_spare++;
    spellings[byte] = code < 0x80 ? std::string(1, static_cast<char>(code))
                                  : std::string{static_cast<char>(0xC0 | (code >> 6)),
                                                static_cast<char>(0x80 | (code & 0x3F))};
  }
  return spellings;
}

uint64_t PairKey(int32_t left, int32_t right) {
  return (uint64_t{static_cast<uint32_t>(left)} << 32) | static_cast<uint32_t>(right);
}

void RefuseUnsupported(const JsonValue& model) {
  const std::optional<JsonValue> type = model.Find("type");
  if (type && type->String() != "BPE") {
    throw type->Bad('"', type->String(), "\" is not supported; only byte-level BPE is");
  }
  if (model.BoolOr("byte_fallback", false)) {
    throw model.Bad("byte_fallback is not supported; only byte-level BPE is");
  }
  const std::optional<JsonValue> dropout = model.Find("dropout");
  if (dropout && dropout->Number(0, 1) > 0) throw dropout->Bad("random tokens cannot be compared");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const std::optional<JsonValue> affix = model.Find(key);
    if (affix && !affix->String().empty()) throw affix->Bad("is not supported");
  }
}

}  // namespace

BytePairModel::BytePairModel(const JsonValue& model) : byte_spellings_(ByteSpellings()) {
  RefuseUnsupported(model);
  for (const auto& [spelling, value] : model.Get("vocab").Members()) {
    const auto id = static_cast<int32_t>(value.Integer(0, std::numeric_limits<int32_t>::max()));
    ids_[spelling] = id;
    spellings_[id] = spelling;
  }
  ReadMerges(model.Get("merges"));
  prefers_whole_words_ = model.BoolOr("ignore_merges", false);
  fuses_unknowns_ = model.BoolOr("fuse_unk", false);
  if (const std::optional<JsonValue> unknown = model.Find("unk_token")) {
    unknown_ = Find(unknown->String());
  }
}

// A merge is "a b" or ["a", "b"], and its rank is its place in the list.
void BytePairModel::ReadMerges(const JsonValue& merges) {
  int32_t rank = 0;
  for (const JsonValue& merge : merges.Items()) {
    std::vector<std::string> parts;
    if (!merge.IsString()) {
      for (const JsonValue& part : merge.Items()) parts.push_back(part.String());
    } else if (merge.String().starts_with("#version")) {
      continue;
    } else if (const size_t space = merge.String().find(' '); space != std::string::npos) {
      parts = {merge.String().substr(0, space), merge.String().substr(space + 1)};
    }
    if (parts.size() != 2) throw merge.Bad("must name two tokens");
    const auto id = [&](const std::string& spelling) {
      const std::optional<int32_t> found = Find(spelling);
      if (!found) throw merge.Bad("the token \"", spelling, "\" is not in the vocabulary");
      return *found;
    };
    merges_[PairKey(id(parts[0]), id(parts[1]))] = {.rank = rank++,
                                                    .merged = id(parts[0] + parts[1])};
  }
}

void BytePairModel::AppendTokens(std::string_view word, std::vector<int32_t>& tokens) const {
  std::string whole;
  std::vector<int32_t> symbols;
  bool after_unknown = false;
  for (const unsigned char byte : word) {
    whole += byte_spellings_[byte];
    // A byte that the vocabulary lacks is dropped, unless there is a token for the unknown.
    const std::optional<int32_t> id = Find(byte_spellings_[byte]);
    if (id) {
      symbols.push_back(*id);
    } else if (unknown_ && !(fuses_unknowns_ && after_unknown)) {
      symbols.push_back(*unknown_);
    }
    after_unknown = !id;
  }
  if (const std::optional<int32_t> id = prefers_whole_words_ ? Find(whole) : std::nullopt) {
    tokens.push_back(*id);
    return;
  }

  // The lowest rank merges first, and the leftmost among equals. An entry whose symbols have
  // changed since it was queued is passed over.
  const int64_t count = std::ssize(symbols);
  std::vector<int64_t> next(count);
  std::vector<int64_t> previous(count);
  using Candidate = std::pair<int32_t, int64_t>;  // The rank, and the left symbol's place.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto merge_at = [&](int64_t left) {
    return left >= 0 && next[left] < count ? FindMerge(symbols[left], symbols[next[left]])
                                           : nullptr;
  };
  const auto consider = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < count; ++i) {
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

std::string BytePairModel::BytesOfToken(int32_t id) const {
  const auto found = spellings_.find(id);
  if (found == spellings_.end()) return "";
  std::string bytes;
  for (std::string_view rest = found->second; !rest.empty();) {
    const auto* spelling = std::ranges::find_if(
        byte_spellings_, [&](const std::string& candidate) { return rest.starts_with(candidate); });
    if (spelling == byte_spellings_.end()) return found->second;
    bytes += static_cast<char>(spelling - byte_spellings_.begin());
    rest.remove_prefix(spelling->size());
  }
  return bytes;
}

std::optional<int32_t> BytePairModel::Find(const std::string& spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const BytePairModel::Merge* BytePairModel::FindMerge(int32_t left, int32_t right) const {
  const auto found = merges_.find(PairKey(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

}  // namespace reprofarm
