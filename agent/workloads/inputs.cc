#include "agent/workloads/inputs.h"

#include <algorithm>

#include "agent/workloads/product_file.h"
#include "base/format/hex.h"
#include "model/checkpoint/file_hash.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

Pattern PatternOf(v1::Distribution values, bool is_weights = false) {
  static_assert(v1::Distribution_MAX == v1::DISTRIBUTION_DENSE, "handle the new values here");
  switch (values) {
    case v1::DISTRIBUTION_WIDE:
      return Pattern::kWide;
    case v1::DISTRIBUTION_SUBNORMAL:
      return is_weights ? Pattern::kPlain : Pattern::kSubnormal;
    case v1::DISTRIBUTION_CANCELLING:
      return is_weights ? Pattern::kOpposites : Pattern::kTwins;
    case v1::DISTRIBUTION_DENSE:
      return Pattern::kDense;
    default:
      return Pattern::kPlain;
  }
}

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

Matrix NewGenerated(OperationRunner& runner, int64_t rows, int64_t columns,
                    const Generator& generator) {
  const Matrix matrix = runner.NewMatrix(rows, columns);
  runner.backend().Generate(generator, matrix.AsTensor());
  return matrix;
}

Product GenerateProduct(OperationRunner& runner, const v1::GemmCase& gemm) {
  DeviceWeights stored(runner.backend(), ToDType(gemm.weights()), gemm.n(), gemm.k());
  runner.backend().Generate(Generator::For(gemm.seed(), /*stream=*/1, /*exponent=*/-4,
                                           PatternOf(gemm.values(), /*is_weights=*/true)),
                            stored.view());
  const Tensor w = runner.SetWeights(std::move(stored), gemm.m());
  return {.x = NewGenerated(runner, gemm.m(), gemm.k(), ActivationGenerator(gemm, 0)),
          .w = w,
          .y = {.rows = gemm.m(), .columns = gemm.n()}};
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

void MakeProduct(const v1::GemmCase& gemm, const Path& uploads, SingleInputs& inputs) {
  CheckFit(inputs.runner, gemm);
  const Product product = gemm.tensors().empty() ? GenerateProduct(inputs.runner, gemm)
                                                 : ReadProduct(inputs.runner, gemm, uploads);
  inputs.name = "product";
  inputs.operation = product;
  inputs.tensors = {product.x.AsTensor(), product.w};
  if (product.bias == nullptr) return;
  inputs.tensors.push_back(Matrix{const_cast<float*>(product.bias), 1, gemm.n()}.AsTensor());
}

void MakeAttention(const v1::OperationCase& spec, SingleInputs& inputs) {
  const Heads heads{.queries = spec.heads(), .keys = spec.key_heads(), .size = spec.columns()};
  const Matrix qkv = NewGenerated(inputs.runner, spec.rows(), heads.QkvColumns(),
                                  Generator::For(spec.seed(), 0, 1, PatternOf(spec.values())));
  AttentionInput input = inputs.runner.NewSequence(heads, qkv);
  input.scoring.scale = 1 / Sqrt(static_cast<float>(heads.size));
  inputs.runner.backend().PrepareHeads(input, {});
  if (spec.kind() == v1::OPERATION_KIND_ATTENTION_STEP) {
    input = inputs.runner.LastRow(input, /*is_step=*/true);
  }
  inputs.operation =
      Attention{input, {.rows = input.qkv.rows, .columns = heads.queries * heads.size}};
  inputs.tensors = {qkv.AsTensor()};
}

void MakeRowOperation(const v1::OperationCase& spec, SingleInputs& inputs) {
  static_assert(v1::OperationKind_MAX == v1::OPERATION_KIND_ATTENTION_STEP, "handle the new kind");
  constexpr float kEpsilon = 1e-5F;
  constexpr float kCap = 30;
  const v1::OperationKind kind = spec.kind();
  const Matrix x = NewGenerated(inputs.runner, spec.rows(), spec.columns(),
                                Generator::For(spec.seed(), 0, 4, PatternOf(spec.values())));
  const Matrix out{.rows = x.rows, .columns = x.columns};
  inputs.tensors = {x.AsTensor()};
  if (kind == v1::OPERATION_KIND_RMSNORM || kind == v1::OPERATION_KIND_LAYERNORM) {
    const Matrix vectors =
        NewGenerated(inputs.runner, 2, x.columns, Generator::For(spec.seed(), 1, 1));
    const float* bias = kind == v1::OPERATION_KIND_LAYERNORM ? vectors.Row(1) : nullptr;
    inputs.operation =
        Normalization{x, {.gain = vectors.data, .bias = bias, .epsilon = kEpsilon}, out};
    inputs.tensors.push_back(vectors.AsTensor());
  } else if (kind == v1::OPERATION_KIND_SOFTCAP) {
    inputs.operation =
        ElementwiseOperation{x, {.kind = Elementwise::Kind::kCap, .out = out, .constant = kCap}};
  } else {
    const Activation activation =
        kind == v1::OPERATION_KIND_GELU ? Activation::kGelu : Activation::kSilu;
    inputs.operation = ElementwiseOperation{
        x, {.kind = Elementwise::Kind::kActivate, .out = out, .activation = activation}};
  }
}

}  // namespace

SingleInputs MakeInputs(Backend& backend, const v1::Case& spec, const Path& uploads) {
  SingleInputs inputs{.runner = OperationRunner(backend, spec.arithmetic())};
  switch (spec.workload_case()) {
    case v1::Case::kGemm:
      MakeProduct(spec.gemm(), uploads, inputs);
      return inputs;
    case v1::Case::kOperation:
      inputs.name = Word(spec.operation().kind());
      (IsAttention(spec.operation()) ? MakeAttention : MakeRowOperation)(spec.operation(), inputs);
      return inputs;
    case v1::Case::kModel:
    case v1::Case::kCommand:
    case v1::Case::WORKLOAD_NOT_SET:
      break;
  }
  throw Error(ErrorKind::kInternal, CaseName(spec), " is not a single operation");
}

Generator ActivationGenerator(const v1::GemmCase& gemm, uint64_t stream) {
  return Generator::For(gemm.seed(), stream, /*exponent=*/1, PatternOf(gemm.values()));
}

}  // namespace reprofarm
