#include "agent/workloads/inputs.h"

#include <algorithm>

#include "agent/workloads/product_file.h"
#include "base/format/hex.h"
#include "model/checkpoint/file_hash.h"
#include "proto/cases/case.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

void CheckFit(const OperationRunner& runner, const v1::GemmCase& gemm) {
  const Multiplier& multiplier = runner.multiplier();
  const Tensor stored = WeightShape(runner.backend(), ToDType(gemm.weights()), gemm.n(), gemm.k());
  const Tensor prepared = multiplier.PreparedShape(stored);
  const int64_t beside =
      gemm.m() * (((gemm.k() + gemm.n()) * kFloatBytes) + int64_t{sizeof(uint64_t)});
  const int64_t needed =
      prepared.StoredBytes() + std::max(beside + multiplier.ScratchBytes(prepared, gemm.m()),
                                        multiplier.PreparesInPlace() ? 0 : stored.StoredBytes());
  if (const int64_t free = runner.backend().FreeBytes(); free < needed)
    throw TooLittleMemory("the case", needed, free);
}

// A damaged copy is removed, so that the next try fetches it again.
Product ReadProduct(OperationRunner& runner, const v1::GemmCase& gemm, const Path& uploads) {
  const Path path = uploads / Hex(gemm.tensors());
  Sha256 hash;
  HashContents(InputFile(path), hash, NoProgress);
  if (hash.Finish() != gemm.tensors()) {
    std::filesystem::remove(path);
    throw Error(ErrorKind::kInternal, "its copy of ", gemm.tensors_name(), " was damaged");
  }
  const ProductFile file(path);
  if (file.m() != gemm.m() || file.n() != gemm.n() || file.k() != gemm.k()) {
    throw BadInput(gemm.tensors_name(), " does not have the case's shapes");
  }
  return file.Load(runner);
}

void MakeProduct(const v1::Case& spec, const Path& uploads, SingleInputs& inputs) {
  const v1::GemmCase& gemm = spec.gemm();
  CheckFit(inputs.runner, gemm);
  const Product product = gemm.tensors().empty() ? GenerateProduct(inputs.runner, spec)
                                                 : ReadProduct(inputs.runner, gemm, uploads);
  inputs.name = "product";
  inputs.operation = product;
  inputs.tensors = {product.x.AsTensor(), product.w};
  if (product.bias == nullptr) return;
  inputs.tensors.push_back(Matrix{const_cast<float*>(product.bias), 1, gemm.n()}.AsTensor());
}

}  // namespace

SingleInputs MakeInputs(Backend& backend, const v1::Case& spec, const Path& uploads) {
  SingleInputs inputs{.runner = OperationRunner(backend, spec.arithmetic())};
  switch (spec.workload_case()) {
    case v1::Case::kGemm:
      MakeProduct(spec, uploads, inputs);
      return inputs;
    case v1::Case::kOperation:
      GenerateOperation(spec.operation(), inputs);
      return inputs;
    case v1::Case::kModel:
    case v1::Case::kCommand:
    case v1::Case::kScreen:
    case v1::Case::kMemory:
    case v1::Case::WORKLOAD_NOT_SET:
      break;
  }
  throw Error(ErrorKind::kInternal, CaseName(spec), " is not a single operation");
}

}  // namespace reprofarm
