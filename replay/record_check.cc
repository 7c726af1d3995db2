#include <algorithm>

#include "kernels/math/integer.h"
#include "proto/cases/case.h"
#include "proto/pieces.h"
#include "replay/record.h"

namespace reprofarm {
namespace {

void Require(bool condition, std::string_view what) {
  if (!condition) throw BadInput("the operation's record is malformed: ", what);
}

bool Holds(const v1::Operand& operand, int64_t row) {
  if (operand.held().empty()) return row >= 0 && row < operand.rows();
  return std::ranges::binary_search(operand.held(), row);
}

void CheckOperand(const v1::Operand& operand, int64_t rows, int64_t columns,
                  bool may_be_narrow = false) {
  Require(operand.rows() == rows && operand.columns() == columns, "its shapes do not fit together");
  Require(rows > 0 && rows <= kMaxDimension && columns > 0 && columns <= kMaxRecordBytes &&
              rows * columns <= kMaxElements,
          "a shape is out of range");
  const bool is_narrow =
      operand.type() == v1::WEIGHT_TYPE_BF16 || operand.type() == v1::WEIGHT_TYPE_F16;
  Require(operand.type() == v1::WEIGHT_TYPE_F32 || (is_narrow && may_be_narrow), "a type is wrong");
  const auto& held = operand.held();
  Require(held.empty() || (held[0] >= 0 && *held.rbegin() < rows &&
                           std::ranges::adjacent_find(held, std::greater_equal()) == held.end()),
          "its rows are out of order");
  Require(std::ssize(operand.data()) ==
              (held.empty() ? rows : held.size()) * columns * (is_narrow ? 2 : 4),
          "an operand has the wrong length");
}

void CheckHeadSize(int64_t size) {
  Require(size >= 2 && size % 2 == 0 && size <= kMaxHeadSize, "a head has the wrong size");
}

int64_t CheckProduct(const v1::OperationRecord& record) {
  const int64_t n = record.w().rows();
  CheckOperand(record.w(), n, record.x().columns(), /*may_be_narrow=*/true);
  if (record.has_bias()) CheckOperand(record.bias(), n, 1);
  Require(n * record.x().rows() <= kMaxElements, "a shape is out of range");
  for (const v1::Place& place : record.places()) {
    Require(Holds(record.w(), place.column()) &&
                (!record.has_bias() || Holds(record.bias(), place.column())),
            "it lacks a row of weights");
  }
  return n;
}

void CheckHeads(const v1::OperationRecord& record) {
  const int64_t columns = record.x().columns();
  Require(record.key_heads() > 0 && record.heads() >= record.key_heads() &&
              record.heads() <= columns && record.heads() % record.key_heads() == 0 &&
              columns % (record.heads() + (2 * record.key_heads())) == 0,
          "its heads do not fit");
  const int64_t size = columns / (record.heads() + (2 * record.key_heads()));
  CheckHeadSize(size);
  if (record.has_gain() || record.has_key_gain()) {
    CheckOperand(record.gain(), 1, size);
    CheckOperand(record.key_gain(), 1, size);
  }
  if (record.has_rotations()) CheckOperand(record.rotations(), record.x().rows(), size);
}

void CheckAttention(const v1::OperationRecord& record) {
  constexpr int64_t kMaxQueries = 1024;
  const v1::Operand& keys = record.keys();
  CheckHeadSize(keys.columns());
  CheckOperand(keys, keys.rows(), keys.columns());
  CheckOperand(record.values(), keys.rows(), keys.columns());
  const v1::Operand& x = record.x();
  Require(x.rows() == 1 && x.columns() % keys.columns() == 0 &&
              x.columns() <= kMaxQueries * keys.columns() && record.window() >= 0 &&
              keys.held().empty() && record.values().held().empty(),
          "its heads do not fit");
}

// Checks the operands of the record's kind, and returns the width of its output.
int64_t CheckKind(const v1::OperationRecord& record) {
  const int64_t columns = record.x().columns();
  switch (record.kind()) {
    case v1::RECORD_KIND_PRODUCT:
      return CheckProduct(record);
    case v1::RECORD_KIND_NORM:
      CheckOperand(record.gain(), 1, columns);
      if (record.has_bias()) CheckOperand(record.bias(), 1, columns);
      return columns;
    case v1::RECORD_KIND_ADD:
      CheckOperand(record.before(), record.x().rows(), columns);
      return columns;
    case v1::RECORD_KIND_GATE:
      Require(columns % 2 == 0, "a gate has an odd width");
      return columns / 2;
    case v1::RECORD_KIND_HEADS:
      CheckHeads(record);
      return columns;
    case v1::RECORD_KIND_ATTENTION:
      CheckAttention(record);
      return columns;
    default:
      Require(record.kind() > 0 && v1::RecordKind_IsValid(record.kind()), "its kind is unknown");
      return columns;
  }
}

}  // namespace

void CheckRecord(const v1::OperationRecord& record) {
  static_assert(kMaxRecordBytes <= kMaxIntegerDepth);
  Require(FindArithmetic(record.arithmetic()) != nullptr, "its arithmetic is unknown");
  Require(!record.places().empty() && record.places_size() <= kMaxRecordedSpots,
          "it has no places, or too many");
  CheckOperand(record.x(), record.x().rows(), record.x().columns(),
               /*may_be_narrow=*/record.kind() == v1::RECORD_KIND_LOOKUP);
  const int64_t columns = CheckKind(record);
  Require(!record.has_before() || record.kind() == v1::RECORD_KIND_ADD, "it has a stray operand");
  Require(!record.has_rotations() || record.kind() == v1::RECORD_KIND_HEADS,
          "it has a stray operand");
  for (const v1::Place& place : record.places()) {
    Require(place.column() >= 0 && place.column() < columns && Holds(record.x(), place.row()) &&
                (!record.has_before() || Holds(record.before(), place.row())) &&
                (!record.has_rotations() || Holds(record.rotations(), place.row())),
            "it lacks the inputs of a place");
  }
}

}  // namespace reprofarm
