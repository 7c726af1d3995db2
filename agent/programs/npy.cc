#include "agent/programs/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace reprofarm {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kLengthAt = 8;  // After the magic and the version.
constexpr int64_t kLongestPreamble = 12;
constexpr size_t kMaxDimensions = 64;

Error Damaged(const InputFile& file, std::string_view how) {
  return BadInput(file.path().string(), ": is a damaged .npy file: ", how);
}

// Returns the text of the header, a Python dictionary, from the value of `key` on.
std::string_view ValueOf(const InputFile& file, std::string_view header, std::string_view key) {
  const size_t at = header.find(Cat('\'', key, "':"));
  if (at == std::string_view::npos) throw Damaged(file, Cat("its header has no ", key));
  header.remove_prefix(at + key.size() + 3);
  return header.substr(std::min(header.find_first_not_of(' '), header.size()));
}

Shape ParseShape(const InputFile& file, std::string_view text) {
  Shape shape;
  if (!text.starts_with('(')) throw Damaged(file, "its shape is no tuple");
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, "), text.size()));
    if (text.starts_with(')')) return shape;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 || shape.size() > kMaxDimensions) {
      throw Damaged(file, "its shape cannot be read");
    }
    text.remove_prefix(end - text.begin());
  }
}

struct NpyHeader {
  std::string text;
  int64_t end = 0;
};

NpyHeader ReadNpyHeader(const InputFile& file) {
  const std::string start = file.Read(0, std::min(file.size(), kLongestPreamble));
  if (std::ssize(start) < kLongestPreamble || !start.starts_with(kMagic)) {
    throw Damaged(file, "it does not start as one");
  }
  const int64_t length_bytes = start[kMagic.size()] == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[kLengthAt], length_bytes);
  const int64_t end = kLengthAt + length_bytes + length;
  if (end > file.size()) throw Damaged(file, "it ends inside its header");
  return {.text = file.Read(kLengthAt + length_bytes, length), .end = end};
}

}  // namespace

std::optional<StoredNumbers> FindOtherNpyFloats(const InputFile& file) {
  static const std::map<std::string_view, std::string> kTypes = {
      {"'<c8'", "C64"}, {"'<c16'", "C128"}, {"'>c8'", "C64"}, {"'>c16'", "C128"},
      {"'>f2'", "F16"}, {"'>f4'", "F32"},   {"'>f8'", "F64"}};
  const NpyHeader header = ReadNpyHeader(file);
  const std::string_view description = ValueOf(file, header.text, "descr");
  for (const auto& [name, type] : kTypes) {
    if (description.starts_with(name)) return StoredNumbers{type, header.end, name[1] == '>'};
  }
  return std::nullopt;
}

std::optional<StoredTensor> ReadNpy(const InputFile& file) {
  const auto [header, header_end] = ReadNpyHeader(file);
  StoredTensor tensor{.offset = header_end};
  static const std::map<std::string_view, std::string> kTypes = {
      {"'<f8'", "F64"}, {"'<f4'", "F32"}, {"'<f2'", "F16"}, {"'<i8'", "I64"},
      {"'<i4'", "I32"}, {"'<i2'", "I16"}, {"'|i1'", "I8"},  {"'<u8'", "U64"},
      {"'<u4'", "U32"}, {"'<u2'", "U16"}, {"'|u1'", "U8"},  {"'|b1'", "BOOL"}};
  const auto type = kTypes.find(ValueOf(file, header, "descr").substr(0, 5));
  if (type == kTypes.end()) return std::nullopt;
  tensor.type = type->second;
  tensor.shape = ParseShape(file, ValueOf(file, header, "shape"));
  tensor.bytes = type->first[3] - '0';
  for (const int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(tensor.bytes, extent, &tensor.bytes)) {
      throw Damaged(file, "its shape is too large");
    }
  }
  if (tensor.bytes != file.size() - tensor.offset)
    throw Damaged(file, "its size is not its shape's");
  if (ValueOf(file, header, "fortran_order").starts_with("True")) {
    std::ranges::reverse(tensor.shape);
    tensor.name = ".T";
  }
  return tensor;
}

}  // namespace reprofarm
