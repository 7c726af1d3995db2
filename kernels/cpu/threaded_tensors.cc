#include "kernels/cpu/threaded_tensors.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace reprofarm::threaded {
namespace {

// This many columns of a panel stay in L1 while each of its rows is visited.
constexpr int64_t kPieceColumns = 128;
constexpr int64_t kElementsPerTask = int64_t{1} << 16;

// A run of adjacent columns in one row.
struct Piece {
  int64_t row;
  int64_t column;
  int64_t count;
};

// Room for a piece of any type.
struct alignas(64) PieceBuffer {
  std::array<std::byte, kPieceColumns * sizeof(float)> bytes;
};

// The rows of a panel share cache lines, so they go to one thread, with all of their pieces.
template <typename Work>
void ForEachPiece(ThreadPool& pool, const Tensor& tensor, int panel_shift, const Work& work) {
  if (tensor.columns == 0) return;
  const int64_t panel = int64_t{1} << panel_shift;
  const int64_t task_rows = RoundUp(CeilDiv(kElementsPerTask, tensor.columns), panel);
  pool.ForEachRange(tensor.rows, task_rows, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += panel) {
      for (int64_t column = 0; column < tensor.columns; column += kPieceColumns) {
        const int64_t count = std::min(kPieceColumns, tensor.columns - column);
        for (int64_t row = first; row < std::min(first + panel, end); ++row) {
          work(Piece{.row = row, .column = column, .count = count});
        }
      }
    }
  });
}

std::byte* AddressOf(const Tensor& tensor, const Piece& piece) {
  const int64_t row = tensor.first_row + (piece.row * tensor.row_step);
  return static_cast<std::byte*>(tensor.data) +
         (tensor.layout.Offset(row, piece.column) * ElementBytes(tensor.dtype));
}

// The steps are in elements.
template <int64_t kBytes>
void CopyStrided(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step,
                 int64_t count) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + (i * to_step * kBytes), from + (i * from_step * kBytes), kBytes);
  }
}

// Returns the piece's elements, contiguous: in place if they already are, or else in `buffer`.
const std::byte* Read(const Tensor& tensor, const Piece& piece, PieceBuffer& buffer) {
  const int64_t step = int64_t{1} << tensor.layout.panel_shift;
  if (step == 1) return AddressOf(tensor, piece);
  const auto copy = ElementBytes(tensor.dtype) == 4 ? CopyStrided<4> : CopyStrided<2>;
  copy(AddressOf(tensor, piece), step, buffer.bytes.data(), 1, piece.count);
  return buffer.bytes.data();
}

void Write(const void* elements, const Tensor& tensor, const Piece& piece) {
  const int64_t step = int64_t{1} << tensor.layout.panel_shift;
  if (step == 1) {
    std::memcpy(AddressOf(tensor, piece), elements, piece.count * ElementBytes(tensor.dtype));
    return;
  }
  const auto copy = ElementBytes(tensor.dtype) == 4 ? CopyStrided<4> : CopyStrided<2>;
  copy(static_cast<const std::byte*>(elements), 1, AddressOf(tensor, piece), step, piece.count);
}

void WidenDense(const SimdKernels& kernels, ThreadPool& pool, const Tensor& from, float* out) {
  const auto* elements = static_cast<const std::byte*>(from.data);
  pool.ForEachRange(from.rows * from.columns, kElementsPerTask, [&](int64_t begin, int64_t end) {
    kernels.widen(from.dtype, elements + (begin * ElementBytes(from.dtype)), end - begin,
                  out + begin);
  });
}

}  // namespace

void Repack(const SimdKernels& kernels, ThreadPool& pool, const Tensor& from, const Tensor& to) {
  if (from.IsDense() && to.IsDense() && to.dtype == DType::kF32) {
    return WidenDense(kernels, pool, from, static_cast<float*>(to.data));
  }
  const int panel_shift = std::max(from.layout.panel_shift, to.layout.panel_shift);
  ForEachPiece(pool, to, panel_shift, [&](const Piece& piece) {
    PieceBuffer buffer;
    const std::byte* elements = Read(from, piece, buffer);
    if (from.dtype == to.dtype) return Write(elements, to, piece);
    std::array<float, kPieceColumns> wide;
    kernels.widen(from.dtype, elements, piece.count, wide.data());
    Write(wide.data(), to, piece);
  });
}

void Generate(const SimdKernels& kernels, ThreadPool& pool, const Generator& generator,
              const Tensor& out) {
  ForEachPiece(pool, out, out.layout.panel_shift, [&](const Piece& piece) {
    PieceBuffer buffer;
    kernels.generate(generator, out.dtype, (piece.row * out.columns) + piece.column, piece.count,
                     buffer.bytes.data());
    Write(buffer.bytes.data(), out, piece);
  });
}

std::vector<uint64_t> FingerprintRows(const SimdKernels& kernels, ThreadPool& pool,
                                      const Tensor& tensor) {
  std::vector<uint64_t> sums(tensor.rows);
  ForEachPiece(pool, tensor, tensor.layout.panel_shift, [&](const Piece& piece) {
    PieceBuffer buffer;
    std::array<float, kPieceColumns> wide;
    kernels.widen(tensor.dtype, Read(tensor, piece, buffer), piece.count, wide.data());
    sums[piece.row] += kernels.fingerprint(wide.data(), piece.column, piece.count);
  });
  return sums;
}

}  // namespace reprofarm::threaded
