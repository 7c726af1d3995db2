#include "model/tokenizer/decoder.h"

#include <charconv>

#include "base/format/printable.h"
#include "model/tokenizer/byte_level.h"
#include "model/tokenizer/components.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

std::string ReadReplacedMark(const JsonValue& json) {
  const JsonValue content = json.Get("content");
  if (content.String() != " ") throw UnsupportedName(content, "only a space here");
  if (const auto regex = json.Get("pattern").Find("Regex")) throw regex->Bad("is not supported");
  return ReadOneCharacter(json.Get("pattern").Get("String"));
}

// After Fuse, `start` concerns only the start of the whole text, which lies in the prompt.
void CheckStrip(const JsonValue& json) {
  const JsonValue stop = json.Get("stop");
  if (stop.Integer(0, INT32_MAX) != 0) throw stop.Bad("only 0 is supported");
  json.Get("start").Integer(0, 1);
}

// Returns the byte that a token such as "<0x0A>" stands for. The library also accepts "<0x+A>".
std::optional<char> ByteOfToken(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  const char* first = &token[token[3] == '+' ? 4 : 3];
  uint8_t byte = 0;
  if (std::from_chars(first, &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

// Moves a run of bytes to the end of `text`. If the run is not UTF-8, each byte becomes U+FFFD.
void FlushBytes(std::string& bytes, std::string& text) {
  if (IsUtf8(bytes)) {
    text += bytes;
  } else {
    for (size_t i = 0; i < bytes.size(); ++i) text += "\uFFFD";
  }
  bytes.clear();
}

}  // namespace

TokenDecoder::TokenDecoder(const JsonValue& tokenizer) : adds_spaces_(!tokenizer.Find("decoder")) {
  const std::vector<JsonValue> stages = ReadStages(tokenizer, "decoder", "decoders");
  auto next = stages.begin();
  const auto take = [&](std::string_view type) -> const JsonValue* {
    return next != stages.end() && next->Get("type").String() == type ? &*next++ : nullptr;
  };
  is_byte_level_ = take("ByteLevel") != nullptr;
  if (!is_byte_level_) {
    if (const JsonValue* metaspace = take("Metaspace")) {
      space_mark_ = ReadOneCharacter(metaspace->Get("replacement"));
    } else if (const JsonValue* replace = take("Replace")) {
      space_mark_ = ReadReplacedMark(*replace);
    }
    reads_byte_tokens_ = take("ByteFallback") != nullptr;
    if (take("Fuse") != nullptr) {
      if (const JsonValue* strip = take("Strip")) CheckStrip(*strip);
    }
  }
  if (next != stages.end()) {
    throw UnsupportedName(
        next->Get("type"),
        "ByteLevel alone, or in this order Metaspace or Replace, ByteFallback, Fuse and Strip");
  }
}

std::string TokenDecoder::Decode(std::span<const std::string_view> spellings) const {
  std::string text;
  std::string bytes;
  for (const std::string_view spelling : spellings) {
    const std::string piece = TextOf(spelling);
    if (const std::optional<char> byte = reads_byte_tokens_ ? ByteOfToken(piece) : std::nullopt) {
      bytes += *byte;
    } else {
      FlushBytes(bytes, text);
      text += piece;
    }
  }
  FlushBytes(bytes, text);
  return text;
}

std::string TokenDecoder::TextOf(std::string_view spelling) const {
  if (is_byte_level_) return UnspellBytes(spelling);
  std::string text = adds_spaces_ ? " " : "";
  while (!spelling.empty()) {
    const std::string_view character = FrontCharacter(spelling);
    spelling.remove_prefix(character.size());
    text += character == space_mark_ ? " " : character;
  }
  return text;
}

}  // namespace reprofarm
