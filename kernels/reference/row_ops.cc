// The operations that treat each row alone.
#include <array>

#include "kernels/device_operations.h"
#include "kernels/math/fingerprint.h"
#include "kernels/reference/integer.h"
#include "kernels/reference/reference.h"

namespace reprofarm::reference {
namespace {

float Widened(const Tensor& tensor, int64_t row, int64_t column) {
  return tensor.dtype == DType::kFixed16 ? LoadRounded(tensor, row, column)
                                         : tensor.Load(row, column);
}

}  // namespace

void NormalizeRow(std::span<const float> x, const Norm& norm, float* out) {
  const int64_t count = std::ssize(x);
  std::array<float, kNormLanes> lanes{};
  float mean = 0.0F;
  if (norm.bias != nullptr) {
    for (int64_t i = 0; i < count; ++i) lanes[i % kNormLanes] += x[i];
    mean = PairwiseSum(lanes.data(), kNormLanes) / static_cast<float>(count);
    lanes.fill(0.0F);
  }
  for (int64_t i = 0; i < count; ++i) {
    lanes[i % kNormLanes] = Fma(x[i] - mean, x[i] - mean, lanes[i % kNormLanes]);
  }
  const float inverse_rms = InverseRms(PairwiseSum(lanes.data(), kNormLanes), count, norm.epsilon);
  for (int64_t i = 0; i < count; ++i) out[i] = norm.Finish(x[i] - mean, inverse_rms, i);
}

void Apply(const Elementwise& operation, const float* y, int64_t count, float* out) {
  const int64_t arity = operation.Arity();
  for (int64_t i = 0; i < count; ++i, y += arity) operation.Apply(y[0], y[arity - 1], out[i]);
}

int32_t Argmax(std::span<const float> row) {
  size_t best = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    if (!IsFinite(row[i])) return kNonFiniteRow;
    if (row[i] > row[best]) best = i;
  }
  return static_cast<int32_t>(best);
}

void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) {
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t i = 0; i < out.columns; ++i) {
      out.Row(row)[i] = Canonical(Widened(table, indices[row], i));
    }
  }
}

void RepackRow(const Tensor& from, const Tensor& to, int64_t row) {
  for (int64_t i = 0; i < to.columns; ++i) to.StoreBits(row, i, from.LoadAs(to.dtype, row, i));
}

void GenerateRow(const Generator& generator, const Tensor& out, int64_t row) {
  for (int64_t i = 0; i < out.columns; ++i) {
    out.StoreBits(row, i, generator.Bits(out.dtype, (row * out.columns) + i));
  }
}

uint64_t FingerprintRow(const Tensor& tensor, int64_t row) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < tensor.columns; ++i) sum += FingerprintTerm(i, Widened(tensor, row, i));
  return sum;
}

}  // namespace reprofarm::reference
