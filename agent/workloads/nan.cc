#include "agent/workloads/nan.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>

namespace reprofarm {
namespace {

// A value is a NaN if its bits under `mask` lie from `least` to `most`.
struct NanFormat {
  std::string_view type;
  size_t bytes;  // The size of a real number. A complex one is two of them.
  uint64_t mask;
  uint64_t least;
  uint64_t most;
};

// As in IEEE 754, the NaNs are the magnitudes above that of infinity.
constexpr NanFormat AboveInfinity(std::string_view type, size_t bytes, uint64_t infinity) {
  const uint64_t magnitude = (uint64_t{1} << ((8 * bytes) - 1)) - 1;
  return {type, bytes, magnitude, infinity + 1, magnitude};
}

constexpr auto kNanFormats = std::to_array<NanFormat>({
    AboveInfinity("F64", 8, 0x7FF0'0000'0000'0000),
    AboveInfinity("C128", 8, 0x7FF0'0000'0000'0000),
    AboveInfinity("F32", 4, 0x7F80'0000),
    AboveInfinity("C64", 4, 0x7F80'0000),
    AboveInfinity("BF16", 2, 0x7F80),
    AboveInfinity("F16", 2, 0x7C00),
    AboveInfinity("F8_E5M2", 1, 0x7C),
    {"F8_E4M3", 1, 0x7F, 0x7F, 0x7F},
    {"F8_E4M3FNUZ", 1, 0xFF, 0x80, 0x80},
    {"F8_E5M2FNUZ", 1, 0xFF, 0x80, 0x80},
    {"F8_E8M0", 1, 0xFF, 0xFF, 0xFF},
});

// It has no early exit, so that the compiler can use vectors.
template <typename Bits>
bool AnyIsNan(const NanFormat& format, std::string_view bytes) {
  const auto mask = static_cast<Bits>(format.mask);
  const auto least = static_cast<Bits>(format.least);
  const auto most = static_cast<Bits>(format.most);
  Bits found = 0;
  for (size_t at = 0; at + sizeof(Bits) <= bytes.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[at], sizeof(Bits));
    bits &= mask;
    found |= static_cast<Bits>(bits >= least && bits <= most);
  }
  return found != 0;
}

}  // namespace

bool HoldsNan(std::string_view type, std::string_view bytes, bool is_big_endian) {
  const auto* format = std::ranges::find(kNanFormats, type, &NanFormat::type);
  if (format == kNanFormats.end()) return false;
  // Reversing all the bytes swaps those of each element, and the elements' order does not matter.
  if (is_big_endian) return HoldsNan(type, std::string(bytes.rbegin(), bytes.rend()));
  switch (format->bytes) {
    case sizeof(uint8_t):
      return AnyIsNan<uint8_t>(*format, bytes);
    case sizeof(uint16_t):
      return AnyIsNan<uint16_t>(*format, bytes);
    case sizeof(uint32_t):
      return AnyIsNan<uint32_t>(*format, bytes);
    default:
      return AnyIsNan<uint64_t>(*format, bytes);
  }
}

bool CanHoldNan(std::string_view type) {
  return std::ranges::find(kNanFormats, type, &NanFormat::type) != kNanFormats.end();
}

}  // namespace reprofarm
