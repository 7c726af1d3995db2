#include "agent/workloads/product_file.h"

#include <algorithm>

#include "base/format/printable.h"
#include "proto/limits.h"

namespace reprofarm {

ProductFile::ProductFile(const Path& path) : file_(path) {
  const StoredTensor& x = file_.Get("x");
  const StoredTensor& w = file_.Get("w");
  if (x.shape.size() != 2 || x.type != "F32") throw BadInput(Describe(x), "it must be F32 [M, K]");
  if (w.shape.size() != 2 || w.shape[1] != k()) {
    throw BadInput(Describe(w), "it must be [N, ", k(), "], to match x");
  }
  if (std::max({m(), n(), k()}) > kMaxDimension) {
    throw BadInput(Describe(w), "M, N and K may be at most ", kMaxDimension);
  }
  file_.FloatType(w);
  if (!file_.tensors().contains("bias")) return;
  const StoredTensor& bias = file_.Get("bias");
  if (bias.shape != Shape{n()})
    throw BadInput(Describe(bias), "it must be [", n(), "], to match w");
  file_.FloatType(bias);
}

std::vector<std::string> ProductFile::Warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [name, tensor] : file_.tensors()) {
    if (name == "x" || name == "w" || name == "bias") continue;
    warnings.push_back(Printable(Describe(tensor) + "it is ignored: only x, w and bias are read"));
  }
  return warnings;
}

Product ProductFile::Load(OperationRunner& runner) const {
  DeviceWeights stored(runner.backend(), weight_type(), n(), k());
  file_.Upload(file_.Get("w"), runner.backend(), stored.view());
  const Tensor w = runner.SetWeights(std::move(stored), m());
  const bool has_bias = file_.tensors().contains("bias");
  return {.x = {runner.NewArray(file_.ReadFloats(file_.Get("x"))), m(), k()},
          .w = w,
          .bias = has_bias ? runner.NewArray(file_.ReadFloats(file_.Get("bias"))) : nullptr,
          .y = {.rows = m(), .columns = n()}};
}

std::string ProductFile::Describe(const StoredTensor& tensor) const {
  return Cat(file().path().string(), ": tensor \"", tensor.name, "\" is ", tensor.type, ' ',
             ShapeText(tensor.shape), "; ");
}

}  // namespace reprofarm
