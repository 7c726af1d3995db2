// Reads and writes the safetensors format. A malformed file causes ErrorKind::kBadInput, with the
// tensor's name.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/system/files.h"
#include "kernels/memory.h"

namespace reprofarm {

using Shape = std::vector<int64_t>;

// Returns a text such as "[576, 1536]".
std::string ShapeText(const Shape& shape);

struct StoredTensor {
  std::string name;
  std::string type;  // As the file spells it.
  Shape shape;
  int64_t offset = 0;  // From the start of the file.
  int64_t bytes = 0;
};

class SafetensorsFile {
 public:
  // Reads and checks the header.
  explicit SafetensorsFile(const Path& path);

  const InputFile& file() const { return file_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  const StoredTensor& Get(const std::string& name) const;

  // Throws if the file was written to since it was opened, as reads may then have mixed two
  // versions.
  void CheckUnchanged() const;

  // Throws unless the tensor is F32, BF16 or F16.
  DType FloatType(const StoredTensor& tensor) const;
  // A float tensor's elements, widened exactly.
  std::vector<float> ReadFloats(const StoredTensor& tensor) const;
  // Streams a float tensor into `to`, a device tensor of the same type.
  void Upload(const StoredTensor& tensor, Backend& backend, const Tensor& to) const;

 private:
  InputFile file_;
  std::string version_ = file_.Version();
  std::map<std::string, StoredTensor> tensors_;
};

// Writes a file with one F32 tensor.
void WriteSafetensors(const Path& path, std::string_view name, const Shape& shape,
                      std::span<const float> values);

}  // namespace reprofarm
