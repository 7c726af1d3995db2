#include "agent/workloads/inputs.h"

#include <algorithm>

#include "agent/model/file_hash.h"
#include "agent/model/product_file.h"
#include "proto/case.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

DType TypeOf(v1::WeightType type) {
  if (type == v1::WEIGHT_TYPE_F32) return DType::kF32;
  return type == v1::WEIGHT_TYPE_F16 ? DType::kF16 : DType::kBf16;
}

Pattern PatternOf(v1::Distribution values, bool is_weights = false) {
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

void CheckFit(const Rig& rig, const v1::GemmCase& gemm) {
  const Multiplier& multiplier = rig.multiplier();
  const Tensor stored = WeightShape(rig.backend(), TypeOf(gemm.weights()), gemm.n(), gemm.k());
  const Tensor prepared = multiplier.PreparedShape(stored);
  const int64_t beside =
      gemm.m() * (((gemm.k() + gemm.n()) * kFloatBytes) + int64_t{sizeof(uint64_t)});
  const int64_t needed =
      prepared.StoredBytes() + std::max(beside + multiplier.ScratchBytes(prepared, gemm.m()),
                                        multiplier.PreparesInPlace() ? 0 : stored.StoredBytes());
  if (const int64_t free = rig.backend().FreeBytes(); free < needed)
    throw TooLittleMemory("the case", needed, free);
}

Matrix NewGenerated(Rig& rig, int64_t rows, int64_t columns, const Generator& generator) {
  const Matrix matrix = rig.NewMatrix(rows, columns);
  rig.backend().Generate(generator, matrix.AsTensor());
  return matrix;
}

Product GenerateProduct(Rig& rig, const v1::GemmCase& gemm) {
  DeviceWeights stored(rig.backend(), TypeOf(gemm.weights()), gemm.n(), gemm.k());
  rig.backend().Generate(Generator::For(gemm.seed(), /*stream=*/1, /*exponent=*/-4,
                                        PatternOf(gemm.values(), /*is_weights=*/true)),
                         stored.view());
  const Tensor w = rig.SetWeights(std::move(stored), gemm.m());
  return {.x = NewGenerated(rig, gemm.m(), gemm.k(), ActivationGenerator(gemm, 0)),
          .w = w,
          .y = {.rows = gemm.m(), .columns = gemm.n()}};
}

// A damaged copy is removed, so that the next try fetches it again.
Product ReadProduct(Rig& rig, const v1::GemmCase& gemm, const Path& uploads) {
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
  return file.Load(rig);
}

void MakeProduct(const v1::GemmCase& gemm, const Path& uploads, SingleInputs& inputs) {
  CheckFit(inputs.rig, gemm);
  const Product product = gemm.tensors().empty() ? GenerateProduct(inputs.rig, gemm)
                                                 : ReadProduct(inputs.rig, gemm, uploads);
  inputs.name = "product";
  inputs.operation = product;
  inputs.tensors = {product.x.AsTensor(), product.w};
  if (product.bias == nullptr) return;
  inputs.tensors.push_back(Matrix{const_cast<float*>(product.bias), 1, gemm.n()}.AsTensor());
}

void MakeAttention(const v1::OperationCase& spec, SingleInputs& inputs) {
  const Heads heads{.queries = spec.heads(), .keys = spec.key_heads(), .size = spec.columns()};
  const Matrix qkv = NewGenerated(inputs.rig, spec.rows(), heads.QkvColumns(),
                                  Generator::For(spec.seed(), 0, 1, PatternOf(spec.values())));
  AttentionInput input = inputs.rig.NewSequence(heads, qkv);
  input.scoring.scale = 1 / Sqrt(static_cast<float>(heads.size));
  inputs.rig.backend().PrepareHeads(input, {});
  if (spec.kind() == v1::OPERATION_KIND_ATTENTION_STEP) {
    input = inputs.rig.LastRow(input, /*is_step=*/true);
  }
  inputs.operation =
      Attention{input, {.rows = input.qkv.rows, .columns = heads.queries * heads.size}};
  inputs.tensors = {qkv.AsTensor()};
}

void MakeRowOperation(const v1::OperationCase& spec, SingleInputs& inputs) {
  constexpr float kEpsilon = 1e-5F;
  constexpr float kCap = 30;
  const v1::OperationKind kind = spec.kind();
  const Matrix x = NewGenerated(inputs.rig, spec.rows(), spec.columns(),
                                Generator::For(spec.seed(), 0, 4, PatternOf(spec.values())));
  const Matrix out{.rows = x.rows, .columns = x.columns};
  inputs.tensors = {x.AsTensor()};
  if (kind == v1::OPERATION_KIND_RMSNORM || kind == v1::OPERATION_KIND_LAYERNORM) {
    const Matrix vectors =
        NewGenerated(inputs.rig, 2, x.columns, Generator::For(spec.seed(), 1, 1));
    const float* bias = kind == v1::OPERATION_KIND_LAYERNORM ? vectors.Row(1) : nullptr;
    inputs.operation =
        Normalization{x, {.gain = vectors.data, .bias = bias, .epsilon = kEpsilon}, out};
    inputs.tensors.push_back(vectors.AsTensor());
  } else if (kind == v1::OPERATION_KIND_SOFTCAP) {
    inputs.operation =
        Application{x, {.kind = Elementwise::Kind::kCap, .out = out, .constant = kCap}};
  } else {
    const Activation activation =
        kind == v1::OPERATION_KIND_GELU ? Activation::kGelu : Activation::kSilu;
    inputs.operation = Application{
        x, {.kind = Elementwise::Kind::kActivate, .out = out, .activation = activation}};
  }
}

}  // namespace

SingleInputs MakeInputs(Backend& backend, const v1::Case& spec, const Path& uploads) {
  SingleInputs inputs{.rig = Rig(backend, OpenMultiplier(backend, spec.arithmetic()))};
  if (spec.has_gemm()) {
    MakeProduct(spec.gemm(), uploads, inputs);
  } else {
    inputs.name = Word(spec.operation().kind());
    (IsAttention(spec.operation()) ? MakeAttention : MakeRowOperation)(spec.operation(), inputs);
  }
  return inputs;
}

Generator ActivationGenerator(const v1::GemmCase& gemm, uint64_t stream) {
  return Generator::For(gemm.seed(), stream, /*exponent=*/1, PatternOf(gemm.values()));
}

}  // namespace reprofarm
