// A safetensors file with the operands of one product: x [M,K], w [N,K] and perhaps bias [N].
#pragma once

#include <string>
#include <vector>

#include "kernels/operation_runner.h"
#include "model/checkpoint/safetensors.h"

namespace reprofarm {

class ProductFile {
 public:
  // Throws ErrorKind::kBadInput unless the tensors fit together.
  explicit ProductFile(const Path& path);

  const InputFile& file() const { return file_.file(); }
  int64_t m() const { return file_.Get("x").shape[0]; }
  int64_t n() const { return file_.Get("w").shape[0]; }
  int64_t k() const { return file_.Get("x").shape[1]; }
  DType weight_type() const { return file_.FloatType(file_.Get("w")); }

  // Returns a warning for each tensor that is not read, since it may be a misspelt bias.
  std::vector<std::string> Warnings() const;

  // Loads the operands onto the runner's device. The product's y has a shape, but no memory yet.
  Product Load(OperationRunner& runner) const;

 private:
  std::string Describe(const StoredTensor& tensor) const;

  SafetensorsFile file_;
};

}  // namespace reprofarm
