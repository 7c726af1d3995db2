// Copies an operation's operands from a device into a record, as far as the record's places need
// them.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "kernels/memory.h"
#include "proto/probe.pb.h"

namespace reprofarm {

inline constexpr int64_t kFloatBytes = sizeof(float);

// The constructor's arguments must outlive the reader.
class OperandReader {
 public:
  OperandReader(Backend& backend, v1::OperationRecord& record)
      : backend_(backend), record_(record) {}

  Backend& backend() const { return backend_; }

  static Tensor Floats(const void* data, int64_t rows, int64_t columns) {
    return Tensor::RowMajor(const_cast<void*>(data), DType::kF32, rows, columns);
  }
  // Makes a whole operand of values that are on the host.
  static void SetFloats(std::vector<float> values, int64_t rows, v1::Operand& operand);

  template <typename T>
  T ReadOne(const T* element) {
    T value{};
    backend_.Download(element, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  // Drops the places for which a record has no room.
  void KeepPlacesThatFit(int64_t floats_for_each);
  // Cuts the output's rows into parts of `width` columns. It keeps the places in the first one's
  // part, counts them from that part's start, and returns the part's row and its index in the row.
  std::pair<int64_t, int64_t> KeepPlacesInOnePart(int64_t width);

  // The distinct coordinates of the places.
  std::set<int64_t> Rows() const { return Distinct(&v1::Place::row); }
  std::set<int64_t> Columns() const { return Distinct(&v1::Place::column); }

  // Sets an operand's width, type and data, but not its height.
  void Gather(const Tensor& tensor, const std::vector<int32_t>& rows, v1::Operand& operand);
  // Reads a small tensor whole, so that a replay runs on the real data, and else the rows needed.
  void ReadRows(const Tensor& tensor, const std::set<int64_t>& needed, v1::Operand& operand);
  // Reads an operand that has one of the table's rows for each of the output's rows.
  void ReadByRow(const Tensor& table, int64_t rows, v1::Operand& operand,
                 const std::function<int32_t(int64_t)>& table_row_of);

 private:
  void KeepPlacesWhile(const std::function<bool(const v1::Place&)>& keep);
  std::set<int64_t> Distinct(int64_t (v1::Place::*coordinate)() const) const;

  Backend& backend_;
  v1::OperationRecord& record_;
};

}  // namespace reprofarm
