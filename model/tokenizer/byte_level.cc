#include "model/tokenizer/byte_level.h"

#include <algorithm>
#include <array>

#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

// Printable Latin-1 bytes stand for themselves; the others take U+0100 upward.
constexpr std::array<int32_t, 256> kAlphabet = [] {
  std::array<int32_t, 256> codes{};
  int32_t next_spare = 0x100;
  for (int32_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    codes[byte] = is_printable ? byte : next_spare++;
  }
  return codes;
}();

}  // namespace

std::string SpellBytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) AppendCharacter(kAlphabet[byte], spelling);
  return spelling;
}

std::string UnspellBytes(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const std::string_view character = FrontCharacter(rest);
    rest.remove_prefix(character.size());
    const auto byte = std::ranges::find(kAlphabet, CodeOf(character)) - kAlphabet.begin();
    if (byte == std::ssize(kAlphabet)) return std::string(token);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace reprofarm
