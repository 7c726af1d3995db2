#include "replay/generated.h"

#include <algorithm>
#include <functional>
#include <set>

#include "proto/cases/case.h"
#include "proto/enum_words.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

Pattern PatternOf(v1::Distribution values, bool is_weights = false) {
  static_assert(v1::Distribution_MAX == v1::DISTRIBUTION_EXACT, "handle the new values here");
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

Generator WeightGenerator(const v1::GemmCase& gemm) {
  return Generator::For(gemm.seed(), /*stream=*/1, /*exponent=*/-4,
                        PatternOf(gemm.values(), /*is_weights=*/true));
}

Matrix NewGenerated(OperationRunner& runner, int64_t rows, int64_t columns,
                    const Generator& generator) {
  const Matrix matrix = runner.NewMatrix(rows, columns);
  runner.backend().Generate(generator, matrix.AsTensor());
  return matrix;
}

// Fills a tensor from the host. `fill_row` gives the stored bits of one row's elements.
void UploadByRow(Backend& backend, const Tensor& to,
                 const std::function<void(int64_t, std::span<uint32_t>)>& fill_row) {
  const int64_t bytes = ElementBytes(to.dtype);
  const int64_t step = CeilDiv(kMaxStagingBytes, to.columns * bytes);
  std::vector<uint32_t> row(to.columns);
  std::vector<uint16_t> narrow(to.columns);
  std::vector<std::byte> staged;
  for (int64_t first = 0; first < to.rows; first += step, staged.clear()) {
    const int64_t count = std::min(step, to.rows - first);
    for (int64_t i = first; i < first + count; ++i) {
      fill_row(i, row);
      std::ranges::copy(row, narrow.begin());
      const std::span<const std::byte> stored = to.dtype == DType::kF32
                                                    ? std::as_bytes(std::span(row))
                                                    : std::as_bytes(std::span(narrow));
      staged.insert(staged.end(), stored.begin(), stored.end());
    }
    UploadRows(backend, staged, to.Rows(first, count));
  }
}

// Every type holds its exact values, so nothing is rounded.
void UploadExact(Backend& backend, const Tensor& to,
                 const std::function<void(int64_t, std::span<float>)>& fill_row) {
  std::vector<float> values(to.columns);
  const int shift = to.dtype == DType::kBf16 ? 16 : 0;
  UploadByRow(backend, to, [&](int64_t row, std::span<uint32_t> bits) {
    fill_row(row, values);
    std::ranges::transform(values, bits.begin(), [&](float it) {
      return to.dtype == DType::kF16 ? EncodeAs(TensorType::kF16, it) : BitsOf(it) >> shift;
    });
  });
}

// Fills `to` with these rows of a generated tensor.
void UploadGenerated(Backend& backend, const Tensor& to, const Generator& generator,
                     const std::vector<int64_t>& rows) {
  UploadByRow(backend, to, [&](int64_t row, std::span<uint32_t> bits) {
    for (int64_t k = 0; k < to.columns; ++k)
      bits[k] = generator.Bits(to.dtype, (rows[row] * to.columns) + k);
  });
}

// Makes a product with the case's K and type of weights.
Product NewProduct(OperationRunner& runner, const v1::GemmCase& gemm, int64_t m, int64_t n,
                   const std::function<void(const Tensor&)>& fill_w,
                   const std::function<void(const Tensor&)>& fill_x) {
  DeviceWeights stored(runner.backend(), ToDType(gemm.weights()), n, gemm.k());
  fill_w(stored.view());
  const Tensor w = runner.SetWeights(std::move(stored), m);
  const Matrix x = runner.NewMatrix(m, gemm.k());
  fill_x(x.AsTensor());
  return {.x = x, .w = w, .y = {.rows = m, .columns = n}};
}

std::vector<int64_t> SampleOfIndices(int64_t size, uint64_t key) {
  std::set<int64_t> indices = {0, size - 1};
  while (std::ssize(indices) < std::min(size, Sample::kSide))
    indices.insert(static_cast<int64_t>(Mix(key++) % static_cast<uint64_t>(size)));
  return {indices.begin(), indices.end()};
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

Product GenerateProduct(OperationRunner& runner, const v1::Case& spec) {
  const v1::GemmCase& gemm = spec.gemm();
  Backend& backend = runner.backend();
  if (gemm.values() != v1::DISTRIBUTION_EXACT) {
    return NewProduct(
        runner, gemm, gemm.m(), gemm.n(),
        [&](const Tensor& w) { backend.Generate(WeightGenerator(gemm), w); },
        [&](const Tensor& x) { backend.Generate(ActivationGenerator(gemm, 0), x); });
  }
  const ExactValues exact = ExactValuesOf(spec);
  return NewProduct(
      runner, gemm, gemm.m(), gemm.n(),
      [&](const Tensor& w) {
        UploadExact(backend, w, std::bind_front(&ExactValues::WRow, &exact));
      },
      [&](const Tensor& x) {
        UploadExact(backend, x, std::bind_front(&ExactValues::XRow, &exact));
      });
}

void GenerateOperation(const v1::OperationCase& spec, SingleInputs& inputs) {
  inputs.name = Word(spec.kind());
  (IsAttention(spec) ? MakeAttention : MakeRowOperation)(spec, inputs);
}

Generator ActivationGenerator(const v1::GemmCase& gemm, uint64_t stream) {
  return Generator::For(gemm.seed(), stream, /*exponent=*/1, PatternOf(gemm.values()));
}

ExactValues ExactValuesOf(const v1::Case& spec) {
  const v1::GemmCase& gemm = spec.gemm();
  return {ArithmeticNamed(spec.arithmetic()).exact, ToDType(gemm.weights()), gemm.k(), gemm.seed()};
}

Sample::Sample(const v1::GemmCase& gemm)
    : rows(SampleOfIndices(gemm.m(), Mix(gemm.seed()))),
      columns(SampleOfIndices(gemm.n(), Mix(~gemm.seed()))) {}

std::vector<int64_t> Sample::Elements(const v1::GemmCase& gemm) const {
  std::vector<int64_t> elements;
  elements.reserve(rows.size() * columns.size());
  for (const int64_t row : rows) {
    for (const int64_t column : columns) elements.push_back((row * gemm.n()) + column);
  }
  return elements;
}

Product GenerateSampleProduct(OperationRunner& runner, const v1::GemmCase& gemm) {
  const Sample sample(gemm);
  Backend& backend = runner.backend();
  return NewProduct(
      runner, gemm, std::ssize(sample.rows), std::ssize(sample.columns),
      [&](const Tensor& w) { UploadGenerated(backend, w, WeightGenerator(gemm), sample.columns); },
      [&](const Tensor& x) {
        UploadGenerated(backend, x, ActivationGenerator(gemm, 0), sample.rows);
      });
}

}  // namespace reprofarm
