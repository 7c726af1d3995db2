// The operations in which one thread finishes one element alone.
#include <algorithm>

#include "kernels/cuda/ops.h"

namespace reprofarm::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxGridRows = 65535;

template <typename Visit>
__global__ void VisitElements(int64_t rows, int64_t columns, Visit visit) {
  const int64_t column = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (column >= columns) return;
  for (int64_t row = blockIdx.y; row < rows; row += gridDim.y) visit(row, column);
}

template <typename Visit>
void ForEachElement(int64_t rows, int64_t columns, cudaStream_t stream, Visit visit) {
  if (rows == 0 || columns == 0) return;
  const dim3 grid(CeilDiv(columns, kThreads), std::min(rows, kMaxGridRows));
  VisitElements<<<grid, kThreads, 0, stream>>>(rows, columns, visit);
  Check(cudaGetLastError(), "launch an element-wise operation");
}

}  // namespace

void Repack(const Tensor& from, const Tensor& to, cudaStream_t stream) {
  ForEachElement(to.rows, to.columns, stream, [from, to] __device__(int64_t row, int64_t i) {
    to.StoreBits(row, i, from.LoadBits(row, i));
  });
}

void Generate(const Generator& generator, const Tensor& out, cudaStream_t stream) {
  ForEachElement(out.rows, out.columns, stream,
                 [generator, out] __device__(int64_t row, int64_t i) {
                   out.StoreBits(row, i, generator.Bits(out.dtype, row * out.columns + i));
                 });
}

void Gather(const Tensor& table, const int32_t* indices, const Matrix& out, cudaStream_t stream) {
  ForEachElement(out.rows, out.columns, stream,
                 [table, indices, out] __device__(int64_t row, int64_t i) {
                   out.Row(row)[i] = Canonical(table.Load(indices[row], i));
                 });
}

void Rope(const AttentionInput& input, const Rotation* table, cudaStream_t stream) {
  const int pairs = static_cast<int>(input.heads.size / 2);
  ForEachElement(input.qkv.rows, (input.heads.queries + input.heads.keys) * pairs, stream,
                 [input, table, pairs] __device__(int64_t row, int i) {
                   float* low = input.Head(row, i / pairs) + i % pairs;
                   Rotate(table[int64_t{input.places[row].position} * pairs + i % pairs], low[0],
                          low[pairs]);
                 });
}

void StoreKeysAndValues(const AttentionInput& input, cudaStream_t stream) {
  const int size = static_cast<int>(input.heads.size);
  ForEachElement(input.qkv.rows, input.heads.keys * size, stream,
                 [input, size] __device__(int64_t row, int i) {
                   const int64_t slot = input.places[row].first_slot + input.places[row].position;
                   const float* keys = input.Head(row, input.heads.queries);
                   const float* values = input.Head(row, input.heads.queries + input.heads.keys);
                   input.CachedKey(i / size, slot)[i % size * kKeyBlock] = keys[i];
                   input.CachedValue(i / size, slot)[i % size] = values[i];
                 });
}

void SwiGlu(const Matrix& gate_up, const Matrix& out, cudaStream_t stream) {
  ForEachElement(out.rows, out.columns, stream, [gate_up, out] __device__(int64_t row, int64_t i) {
    out.Row(row)[i] = GatedSilu(gate_up.Row(row)[i], gate_up.Row(row)[out.columns + i]);
  });
}

void Add(const Matrix& addend, const Matrix& sum, cudaStream_t stream) {
  ForEachElement(sum.rows, sum.columns, stream, [addend, sum] __device__(int64_t row, int64_t i) {
    sum.Row(row)[i] = Canonical(sum.Row(row)[i] + addend.Row(row)[i]);
  });
}

}  // namespace reprofarm::cuda
