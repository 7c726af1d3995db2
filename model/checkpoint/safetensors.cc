#include "model/checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/json_reader.h"
#include "model/checkpoint/row_reader.h"

namespace reprofarm {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr size_t kMaxDimensions = 64;
constexpr int64_t kMaxInteger = std::numeric_limits<int64_t>::max();

int64_t BitsPerElement(const JsonValue& type) {
  static const std::map<std::string_view, int64_t> kBits = {
      {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6},     {"BOOL", 8},        {"U8", 8},
      {"I8", 8},      {"F8_E4M3", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E5M2", 8},
      {"F8_E8M0", 8}, {"U16", 16},    {"I16", 16},        {"F16", 16},        {"BF16", 16},
      {"U32", 32},    {"I32", 32},    {"F32", 32},        {"U64", 64},        {"I64", 64},
      {"F64", 64},    {"C64", 64}};
  const auto bits = kBits.find(type.String());
  if (bits == kBits.end()) throw type.Bad("unknown type \"", type.String(), '"');
  return bits->second;
}

std::string ReadHeader(const InputFile& file) {
  const std::string start = file.Read(0, std::min<int64_t>(file.size(), 32));
  RefuseLfsPointer(start, file.path());
  if (file.size() < kLengthBytes) {
    throw BadInput(file.path().string(), ": has only ", Count(file.size(), "byte"),
                   "; the download is incomplete");
  }
  uint64_t length = 0;
  memcpy(&length, start.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    throw BadInput(file.path().string(), ": is not a safetensors file: its first 8 bytes give a ",
                   "header of ", length, " bytes, and the limit is ", kMaxHeaderBytes);
  }
  if (std::cmp_greater(length, file.size() - kLengthBytes)) {
    throw BadInput(file.path().string(), ": ends inside its header of ", length,
                   " bytes; the download is incomplete");
  }
  return file.Read(kLengthBytes, static_cast<int64_t>(length));
}

StoredTensor ParseEntry(const std::string& name, const JsonValue& entry, int64_t data_start) {
  StoredTensor tensor{.name = name, .type = entry.Get("dtype").String()};
  int64_t bits = BitsPerElement(entry.Get("dtype"));
  const std::vector<JsonValue> extents = entry.Get("shape").Items();
  if (extents.size() > kMaxDimensions) {
    throw entry.Bad("the shape has more than ", kMaxDimensions, " dimensions");
  }
  for (const JsonValue& extent : extents) {
    tensor.shape.push_back(extent.Integer(0, kMaxInteger));
    if (__builtin_mul_overflow(bits, tensor.shape.back(), &bits)) {
      throw entry.Bad("the shape is too large");
    }
  }
  const std::vector<JsonValue> offsets = entry.Get("data_offsets").Items();
  if (offsets.size() != 2) throw entry.Bad("data_offsets must hold a start and an end");
  const int64_t begin = offsets[0].Integer(0, kMaxInteger / 2);
  tensor.offset = data_start + begin;
  tensor.bytes = offsets[1].Integer(begin, kMaxInteger / 2) - begin;
  if (bits % 8 != 0) {
    throw entry.Bad(tensor.type, ' ', ShapeText(tensor.shape), " does not fill whole bytes");
  }
  if (bits / 8 != tensor.bytes) {
    throw entry.Bad(tensor.type, ' ', ShapeText(tensor.shape), " takes ", Count(bits / 8, "byte"),
                    ", but data_offsets span ", tensor.bytes);
  }
  return tensor;
}

// The tensors must cover the data with no hole and no overlap.
void CheckTiling(const InputFile& file, std::vector<const StoredTensor*> tensors, int64_t end) {
  const std::string path = file.path().string();
  std::ranges::sort(tensors, {},
                    [](const StoredTensor* t) { return std::pair(t->offset, t->bytes); });
  for (const StoredTensor* tensor : tensors) {
    if (tensor->offset != end) {
      throw BadInput(path, ": tensor \"", tensor->name, "\" ",
                     tensor->offset < end ? "overlaps" : "leaves a hole after",
                     " the data before it");
    }
    end += tensor->bytes;
    if (end > file.size()) {
      throw BadInput(path, ": ends at byte ", file.size(), ", inside tensor \"", tensor->name,
                     "\"; the download is incomplete");
    }
  }
  if (end < file.size()) {
    throw BadInput(path, ": has ", Count(file.size() - end, "byte"), " after its last tensor");
  }
}

}  // namespace

std::string ShapeText(const Shape& shape) { return Cat('[', Join(shape, ", "), ']'); }

SafetensorsFile::SafetensorsFile(const Path& path) : file_(path) {
  const std::string header = ReadHeader(file_);
  const int64_t data_start = kLengthBytes + std::ssize(header);
  const JsonValue root = JsonValue::Parse(header, Cat(path.string(), ": header"));
  std::vector<const StoredTensor*> all;
  for (const auto& [name, entry] : root.Members()) {
    if (name == "__metadata__") continue;
    all.push_back(&tensors_.emplace(name, ParseEntry(name, entry, data_start)).first->second);
  }
  if (const std::optional<JsonValue> metadata = root.Find("__metadata__")) {
    for (const auto& [key, value] : metadata->Members()) value.String();
  }
  CheckTiling(file_, std::move(all), data_start);
}

const StoredTensor& SafetensorsFile::Get(const std::string& name) const {
  const auto tensor = tensors_.find(name);
  if (tensor == tensors_.end())
    throw BadInput(file_.path().string(), ": has no tensor \"", name, '"');
  return tensor->second;
}

void SafetensorsFile::CheckUnchanged() const {
  if (file_.Version() != version_)
    throw BadInput(file_.path().string(), ": changed while it was in use");
}

DType SafetensorsFile::FloatType(const StoredTensor& tensor) const {
  if (tensor.type == "F32") return DType::kF32;
  if (tensor.type == "BF16") return DType::kBf16;
  if (tensor.type == "F16") return DType::kF16;
  throw BadInput(file_.path().string(), ": tensor \"", tensor.name, "\" is ", tensor.type,
                 ", but must be BF16, F16 or F32");
}

std::vector<float> SafetensorsFile::ReadFloats(const StoredTensor& tensor) const {
  const DType dtype = FloatType(tensor);
  std::string bytes = file_.Read(tensor.offset, tensor.bytes);
  std::vector<float> values(tensor.bytes / ElementBytes(dtype));
  const Tensor stored = Tensor::RowMajor(bytes.data(), dtype, 1, std::ssize(values));
  for (int64_t i = 0; i < stored.columns; ++i) values[i] = stored.Load(0, i);
  return values;
}

void SafetensorsFile::Upload(const StoredTensor& tensor, Backend& backend, const Tensor& to) const {
  ReadPlainRows({.file = this, .stored = &tensor}, /*is_transposed=*/false)->Upload(0, backend, to);
}

void WriteSafetensors(const Path& path, std::string_view name, const Shape& shape,
                      std::span<const float> values) {
  std::string header = Cat("{\"", name, R"(":{"dtype":"F32","shape":)", ShapeText(shape),
                           R"(,"data_offsets":[0,)", values.size_bytes(), "]}}");
  header.resize(RoundUp(std::ssize(header), kLengthBytes), ' ');
  const std::array<uint64_t, 1> length = {header.size()};
  WriteFile(path, {BytesOf(length), header, BytesOf(values)}, Access::kOwner);
}

}  // namespace reprofarm
