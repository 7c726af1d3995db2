#include "kernels/reference/reference_backend.h"

#include <numeric>

#include "kernels/float_environment.h"
#include "kernels/reference/block.h"
#include "kernels/reference/integer.h"
#include "kernels/reference/reference.h"
#include "kernels/reference/sampling.h"

namespace reprofarm {

Layout ReferenceBackend::WeightLayout(DType /*dtype*/, int64_t k) const {
  return {.padded_columns = k};
}

void ReferenceBackend::Repack(const Tensor& from, const Tensor& to) {
  ForEachRow(to, [&](int64_t row) { reference::RepackRow(from, to, row); });
}

void ReferenceBackend::Generate(const Generator& generator, const Tensor& out) {
  ForEachRow(out, [&](int64_t row) { reference::GenerateRow(generator, out, row); });
}

void ReferenceBackend::Gemm(const Product& product) {
  const DefaultFloatEnvironment environment;
  reference::Gemm(product);
  Apply(product.y, product.then);
}

void ReferenceBackend::RoundWeights(const Tensor& from, const Tensor& to) {
  ForEachRow(to, [&](int64_t row) { reference::RoundWeightRow(from, to, row); });
  reference::SumWeightColumns(to, 0, to.columns);
}

void ReferenceBackend::IntegerGemm(const Product& product, void* /*scratch*/) {
  const DefaultFloatEnvironment environment;
  reference::IntegerGemm(product);
  Apply(product.y, product.then);
}

Tensor ReferenceBackend::BlockWeightShape(int64_t n, int64_t k) const {
  return {.dtype = DType::kInt16,
          .rows = n,
          .columns = k,
          .layout = {.padded_columns = k},
          .is_scaled = true};
}

void ReferenceBackend::RoundBlockWeights(const Tensor& from, const Tensor& to) {
  ForEachRow(to, [&](int64_t row) { reference::RoundBlockWeightRow(from, to, row); });
}

void ReferenceBackend::BlockGemm(const Product& product, void* /*scratch*/) {
  const DefaultFloatEnvironment environment;
  reference::BlockGemm(product);
  Apply(product.y, product.then);
}

void ReferenceBackend::Gather(const Tensor& table, const int32_t* indices, const Matrix& out) {
  const DefaultFloatEnvironment environment;
  reference::Gather(table, indices, out);
}

void ReferenceBackend::Normalize(const Matrix& x, const Norm& norm, const Matrix& out) {
  ForEach(x.rows * norm.parts, [&](int64_t i) {
    const float* part = norm.Part(x, i / norm.parts, i % norm.parts);
    reference::NormalizeRow({part, part + norm.Width(x)}, norm,
                            norm.Part(out, i / norm.parts, i % norm.parts));
  });
}

void ReferenceBackend::Apply(const Matrix& y, const Elementwise& operation) {
  if (operation.kind == Elementwise::Kind::kNone) return;
  ForEach(operation.out.rows, [&](int64_t row) {
    reference::Apply(operation, y.Row(row % y.rows), operation.out.columns, operation.out.Row(row));
  });
}

void ReferenceBackend::PrepareHeads(const AttentionInput& input, const HeadSteps& steps) {
  ForEach(input.qkv.rows, [&](int64_t row) { reference::PrepareHeads(input, steps, row); });
}

void ReferenceBackend::Attend(const AttentionInput& input, const Matrix& out) {
  const int64_t heads = input.heads.queries;
  ForEach(out.rows * heads, [&](int64_t i) {
    reference::AttendHead(input, i / heads, i % heads, out.data + (i * input.heads.size));
  });
}

KvCache ReferenceBackend::BlockCacheShape(const Heads& heads, int64_t slots) const {
  const Tensor shape = BlockWeightShape(heads.keys * slots, heads.size);
  return {shape, shape, slots};
}

void ReferenceBackend::BlockAttend(const AttentionInput& input, const Matrix& out) {
  const int64_t heads = input.heads.queries;
  ForEach(out.rows * heads, [&](int64_t i) {
    reference::BlockAttendHead(input, i / heads, i % heads, out.data + (i * input.heads.size));
  });
}

void ReferenceBackend::Route(const Routing& routing) {
  ForEach(routing.logits.rows, [&](int64_t token) { reference::Route(routing, token); });
}

void ReferenceBackend::SumExperts(const ExpertSum& sum) {
  ForEach(sum.out.rows, [&](int64_t token) { reference::SumExperts(sum, token); });
}

void ReferenceBackend::Convolve(const Convolution& convolution) {
  ForEach(convolution.x.rows, [&](int64_t row) {
    for (int64_t column = 0; column < convolution.x.columns; ++column)
      convolution.Compute(row, column);
  });
  reference::Remember(convolution);
}

void ReferenceBackend::ApplyDeltaRule(const DeltaRule& rule) {
  const int64_t heads = rule.heads.values;
  ForEach(rule.sequences * heads,
          [&](int64_t i) { reference::ApplyDeltaRule(rule, i / heads, i % heads); });
}

std::vector<int32_t> ReferenceBackend::Argmax(const Matrix& logits) {
  std::vector<int32_t> indices(logits.rows);
  ForEach(logits.rows, [&](int64_t row) {
    indices[row] = reference::Argmax({logits.Row(row), logits.Row(row + 1)});
  });
  return indices;
}

std::vector<int32_t> ReferenceBackend::Sample(const Matrix& logits, std::span<const Draw> draws) {
  std::vector<int32_t> tokens(logits.rows);
  ForEach(logits.rows, [&](int64_t row) {
    tokens[row] = reference::Sample({logits.Row(row), logits.Row(row + 1)}, draws[row]);
  });
  return tokens;
}

std::vector<float> ReferenceBackend::LogProbabilities(const Matrix& logits,
                                                      std::span<const int32_t> tokens) {
  std::vector<float> values(logits.rows);
  ForEach(logits.rows, [&](int64_t row) {
    values[row] = reference::LogProbability({logits.Row(row), logits.Row(row + 1)}, tokens[row]);
  });
  return values;
}

std::vector<uint64_t> ReferenceBackend::FingerprintRows(const Tensor& tensor) {
  std::vector<uint64_t> sums(tensor.rows);
  ForEachRow(tensor, [&](int64_t row) { sums[row] = reference::FingerprintRow(tensor, row); });
  return sums;
}

void ReferenceBackend::ReadAllBytes(const void* device, int64_t bytes) {
  const auto* words = static_cast<const uint64_t*>(device);
  const volatile uint64_t sum = std::reduce(words, words + (bytes / 8));
  static_cast<void>(sum);
}

// Runs a single dependent chain of FMAs, as the reference's own sums do.
int64_t ReferenceBackend::RepeatFmas() {
  constexpr int64_t kCount = int64_t{1} << 22;
  const std::vector<float> ones(kSegment, 1.0F);
  for (int64_t done = 0; done < kCount; done += kSegment) reference::Dot(ones, ones);
  return kCount;
}

void ReferenceBackend::ForEach(int64_t count, const std::function<void(int64_t)>& work) {
  const DefaultFloatEnvironment environment;
  for (int64_t i = 0; i < count; ++i) work(i);
}

}  // namespace reprofarm
