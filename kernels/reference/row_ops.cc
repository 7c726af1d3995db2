// The operations that treat each row alone.
#include <array>

#include "kernels/backend.h"
#include "kernels/math/fingerprint.h"
#include "kernels/reference/reference.h"

namespace reprofarm::reference {

void RmsNorm(const Matrix& x, const float* gain, float epsilon, const Matrix& out) {
  for (int64_t row = 0; row < x.rows; ++row) {
    const float* values = x.Row(row);
    std::array<float, kNormLanes> lanes{};
    for (int64_t i = 0; i < x.columns; ++i) {
      lanes[i % kNormLanes] = Fma(values[i], values[i], lanes[i % kNormLanes]);
    }
    const float inverse_rms = InverseRms(PairwiseSum(lanes.data(), kNormLanes), x.columns, epsilon);
    for (int64_t i = 0; i < x.columns; ++i) {
      out.Row(row)[i] = Normalized(values[i], inverse_rms, gain[i]);
    }
  }
}

void SwiGlu(const Matrix& gate_up, const Matrix& out) {
  for (int64_t row = 0; row < out.rows; ++row) {
    for (int64_t i = 0; i < out.columns; ++i) {
      out.Row(row)[i] = GatedSilu(gate_up.Row(row)[i], gate_up.Row(row)[out.columns + i]);
    }
  }
}

void Add(const Matrix& addend, const Matrix& sum) {
  for (int64_t i = 0; i < sum.Elements(); ++i)
    sum.data[i] = Canonical(sum.data[i] + addend.data[i]);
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
      out.Row(row)[i] = Canonical(table.Load(indices[row], i));
    }
  }
}

void RepackRow(const Tensor& from, const Tensor& to, int64_t row) {
  for (int64_t i = 0; i < to.columns; ++i) to.StoreBits(row, i, from.LoadBits(row, i));
}

void GenerateRow(const Generator& generator, const Tensor& out, int64_t row) {
  for (int64_t i = 0; i < out.columns; ++i) {
    out.StoreBits(row, i, generator.Bits(out.dtype, (row * out.columns) + i));
  }
}

uint64_t FingerprintRow(const Tensor& tensor, int64_t row) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < tensor.columns; ++i) sum += FingerprintTerm(i, tensor.Load(row, i));
  return sum;
}

}  // namespace reprofarm::reference
