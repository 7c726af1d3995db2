// The operations in which each thread computes one element, or a few, independently.
#include "kernels/cuda/integer/layout.h"
#include "kernels/cuda/rows/elements.cuh"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

// The vendors' arithmetics convert on every call, so this must run at the speed of memory. A thread
// converts a few runs of four elements, all read before any is written.
template <typename From, typename To, typename Convert>
void ConvertDense(const Tensor& from, const Tensor& to, const Queue& queue, Convert convert) {
  constexpr int kRuns = 4;
  const int64_t runs = to.rows * to.columns / 4;
  const auto* source = static_cast<const From*>(from.data);
  auto* target = static_cast<To*>(to.data);
  ForEachElement(1, RoundUp(CeilDiv(runs, kRuns), kElementThreads), queue,
                 [=] __device__(int64_t, int64_t i) {
                   const int64_t first = (i - i % kElementThreads) * kRuns + i % kElementThreads;
                   From values[kRuns];
#pragma unroll
                   for (int r = 0; r < kRuns; ++r)
                     values[r] = source[min(first + r * kElementThreads, runs - 1)];
#pragma unroll
                   for (int r = 0; r < kRuns; ++r) {
                     if (first + r * kElementThreads < runs)
                       target[first + r * kElementThreads] = convert(values[r]);
                   }
                 });
}

template <float (*kWiden)(uint16_t)>
struct WidenFour {
  __device__ float4 operator()(ushort4 v) const {
    return {kWiden(v.x), kWiden(v.y), kWiden(v.z), kWiden(v.w)};
  }
};

struct NarrowFour {
  __device__ ushort4 operator()(float4 v) const {
    return {NarrowToBf16(v.x), NarrowToBf16(v.y), NarrowToBf16(v.z), NarrowToBf16(v.w)};
  }
};

template <typename Table>
void GatherFrom(const Table& table, const int32_t* indices, const Matrix& out, const Queue& queue) {
  ForEachElement(out.rows, out.columns, queue,
                 [table, indices, out] __device__(int64_t row, int64_t i) {
                   out.Row(row)[i] = Canonical(table.Load(indices[row], i));
                 });
}

bool IsInRunsOfFour(const Tensor& tensor) {
  return tensor.IsDense() && tensor.rows * tensor.columns % 4 == 0 &&
         reinterpret_cast<uintptr_t>(tensor.data) % sizeof(float4) == 0;
}

}  // namespace

void Repack(const Tensor& from, const Tensor& to, const Queue& queue) {
  const auto converts = [&](DType from_type, DType to_type) {
    return from.dtype == from_type && to.dtype == to_type && IsInRunsOfFour(from) &&
           IsInRunsOfFour(to);
  };
  if (converts(DType::kBf16, DType::kF32)) {
    ConvertDense<ushort4, float4>(from, to, queue, WidenFour<WidenBf16>());
  } else if (converts(DType::kF16, DType::kF32)) {
    ConvertDense<ushort4, float4>(from, to, queue, WidenFour<WidenF16>());
  } else if (converts(DType::kF32, DType::kBf16)) {
    ConvertDense<float4, ushort4>(from, to, queue, NarrowFour());
  } else {
    ForEachElement(to.rows, to.columns, queue, [from, to] __device__(int64_t row, int64_t i) {
      to.StoreBits(row, i, from.LoadAs(to.dtype, row, i));
    });
  }
}

void Generate(const Generator& generator, const Tensor& out, const Queue& queue) {
  ForEachElement(out.rows, out.columns, queue, [generator, out] __device__(int64_t row, int64_t i) {
    out.StoreBits(row, i, generator.Bits(out.dtype, row * out.columns + i));
  });
}

void Gather(const Tensor& table, const int32_t* indices, const Matrix& out, const Queue& queue) {
  if (table.dtype != DType::kFixed16) return GatherFrom(table, indices, out, queue);
  GatherFrom(RoundedWeights(table), indices, out, queue);
}

void Apply(const Matrix& y, const Elementwise& operation, const Queue& queue) {
  if (operation.kind == Elementwise::Kind::kNone) return;
  ForEachElement(operation.out.rows, operation.out.columns, queue,
                 [y, operation] __device__(int64_t row, int64_t i) {
                   const float* first = y.Row(y.rows == 1 ? 0 : row) + i * operation.Arity();
                   operation.Apply(first[0], first[operation.Arity() - 1],
                                   operation.out.Row(row)[i]);
                 });
}

}  // namespace reprofarm::cuda
