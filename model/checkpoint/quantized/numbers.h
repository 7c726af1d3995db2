// Reads the small numbers of quantised tensors, however they are packed, as rows of floats.
#pragma once

#include <array>
#include <functional>

#include "model/checkpoint/row_reader.h"

namespace reprofarm {

// Fills `out` with the rows from `first` on. Whoever makes one has checked the tensor's shape.
using NumberRows = std::function<void(int64_t first, const Matrix& out)>;

// How many bits a number takes, from 1 to 8, and the value of each pattern of them.
struct Coding {
  int bits = 8;
  std::array<float, 256> values{};
};

// Returns the coding of whole numbers from 0 on, or with `is_centred` from -2^(bits - 1) on.
const Coding& IntegerCoding(int64_t bits, bool is_centred = false);
const Coding& E2m1Coding();

// Reads one number from each element. An element of U8 or F8_E8M0 stands for 2^(byte - 127).
NumberRows ElementRows(const FileTensor& tensor);
// Does the same for a float tensor that is stored transposed.
NumberRows TransposedFloatRows(const FileTensor& tensor);

// Reads numbers that are packed along each row, the low bits first. A row takes `row_bytes`.
NumberRows PackedRows(const FileTensor& tensor, const Coding& coding, int64_t row_bytes);
// Does the same for a matrix of 32-bit words that is stored transposed.
NumberRows TransposedPackedRows(const FileTensor& tensor, const Coding& coding);

// Describes a matrix of 32-bit words, each of which holds one column of several rows.
struct ColumnPacking {
  bool is_transposed = false;
  bool is_interleaved = false;  // A word holds rows 0, 2, 4, 6, 1, 3, 5 and 7, in this order.
  bool is_less_one = false;     // One was subtracted from each number, as GPTQ's version 1 does.
};
NumberRows PackedColumns(const FileTensor& tensor, const Coding& coding, ColumnPacking packing);

}  // namespace reprofarm
