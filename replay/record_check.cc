#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/math/integer.h"
#include "kernels/reference/reference_backend.h"
#include "proto/cases/case.h"
#include "proto/pieces.h"
#include "replay/record.h"

namespace reprofarm {
namespace {

constexpr float kMostNorm = 4096;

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

// Checks an operand of `block` arithmetic. Its sums are exact only if each of its blocks has at
// most the 2-norm `most_norm`, and its elements at most the magnitude `most_element`.
void CheckScaled(const v1::Operand& integers, const v1::Operand& scales, double most_norm,
                 float most_element, int64_t depth = kMaxHeadSize) {
  CheckOperand(scales, integers.rows(), 1);
  Require(integers.type() == v1::WEIGHT_TYPE_F16, "a type is wrong");
  double squares = 0;
  for (size_t i = 0; i < integers.data().size() / 2; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &integers.data()[2 * i], sizeof(bits));
    const float value = WidenF16(bits);
    if (i % integers.columns() % depth == 0) squares = 0;
    squares += static_cast<double>(value) * value;
    Require(std::abs(value) <= most_element && value == std::trunc(value) &&
                squares <= most_norm * most_norm,
            "a rounded operand is past its bound");
  }
}

// Returns whether the record's arithmetic keeps its weights and its cache as scaled integers.
bool IsScaled(const v1::OperationRecord& record) {
  const ReferenceBackend backend;
  return ArithmeticNamed(record.arithmetic()).attention.cache_shape(backend, {}, 0).keys.is_scaled;
}

int64_t CheckProduct(const v1::OperationRecord& record) {
  const int64_t n = record.w().rows();
  CheckOperand(record.w(), n, record.x().columns(), /*may_be_narrow=*/true);
  Require(record.has_w_scales() == IsScaled(record), "its scales do not suit its arithmetic");
  if (record.has_w_scales())
    CheckScaled(record.w(), record.w_scales(), kMostNorm, kMostNorm, kBlockDepth);
  if (record.has_bias()) CheckOperand(record.bias(), n, 1);
  Require(n * record.x().rows() <= kMaxElements, "a shape is out of range");
  for (const v1::Place& place : record.places()) {
    Require(Holds(record.w(), place.column()) &&
                (!record.has_w_scales() || Holds(record.w_scales(), place.column())) &&
                (!record.has_bias() || Holds(record.bias(), place.column())),
            "it lacks a row of weights");
  }
  return n;
}

void CheckHeads(const v1::OperationRecord& record) {
  const int64_t columns = record.x().columns();
  Require(record.key_heads() >= 0 && record.heads() > 0 && record.heads() >= record.key_heads() &&
              record.heads() <= columns &&
              record.heads() % std::max<int64_t>(record.key_heads(), 1) == 0 &&
              columns % (record.heads() + (2 * record.key_heads())) == 0,
          "its heads do not fit");
  const int64_t size = columns / (record.heads() + (2 * record.key_heads()));
  CheckHeadSize(size);
  if (record.has_gain() || record.has_key_gain()) {
    CheckOperand(record.gain(), 1, size);
    CheckOperand(record.key_gain(), 1, size);
  }
  if (!record.has_rotations()) return;
  const int64_t rotated = record.rotations().columns();
  Require(rotated % 2 == 0 && rotated <= size, "its heads do not fit");
  CheckOperand(record.rotations(), record.x().rows(), rotated);
}

void CheckAttention(const v1::OperationRecord& record) {
  constexpr int64_t kMaxQueries = 1024;
  const v1::Operand& keys = record.keys();
  CheckHeadSize(keys.columns());
  const bool is_scaled = IsScaled(record);
  CheckOperand(keys, keys.rows(), keys.columns(), /*may_be_narrow=*/is_scaled);
  CheckOperand(record.values(), keys.rows(), keys.columns(), /*may_be_narrow=*/is_scaled);
  if (is_scaled) {
    CheckScaled(keys, record.key_scales(), kMostNorm, kMostNorm);
    CheckScaled(record.values(), record.value_scales(), kExactSumBound, kValueLimit);
    // A larger or a negative scale would break the bound on the rounded weights.
    const std::string& scales = record.value_scales().data();
    for (size_t i = 0; i < scales.size(); i += sizeof(float)) {
      float scale = 0;
      std::memcpy(&scale, &scales[i], sizeof(scale));
      Require(IsNan(scale) || (scale > 0 && scale < 0x1p118F), "a value's scale is out of range");
    }
  }
  const v1::Operand& x = record.x();
  Require(x.rows() == 1 && x.columns() % keys.columns() == 0 &&
              x.columns() <= kMaxQueries * keys.columns() && record.window() >= 0 &&
              keys.held().empty() && record.values().held().empty(),
          "its heads do not fit");
  if (record.has_bias()) CheckOperand(record.bias(), 1, x.columns() / keys.columns());
}

void CheckNorm(const v1::OperationRecord& record) {
  constexpr int64_t kMaxParts = 2048;
  int64_t width = record.x().columns();
  if (record.has_parts()) {
    const v1::OperationRecord::Parts& parts = record.parts();
    Require(parts.first() >= 0 && parts.width() > 0 && parts.count() > 0 &&
                parts.count() <= kMaxParts &&
                parts.count() <= (width - parts.first()) / parts.width(),
            "its parts do not fit");
    width = parts.width();
  }
  CheckOperand(record.gain(), 1, width);
  if (record.has_bias()) CheckOperand(record.bias(), 1, width);
}

int64_t CheckRouting(const v1::OperationRecord& record) {
  const int64_t experts = record.x().columns();
  const int64_t chosen = record.routing().per_token();
  Require(experts <= kMaxExperts && chosen <= std::min<int64_t>(experts, kMaxChoices) &&
              chosen > (record.routing().has_shared_expert() ? 1 : 0),
          "its choices do not fit");
  if (record.has_gain()) CheckOperand(record.gain(), 1, experts);
  return 2 * chosen;
}

int64_t CheckExpertSum(const v1::OperationRecord& record) {
  const int64_t chosen = record.choices().columns() / 2;
  Require(chosen > 0 && record.x().columns() % chosen == 0, "its choices do not fit");
  CheckOperand(record.choices(), record.x().rows(), 2 * chosen);
  if (record.has_before())
    CheckOperand(record.before(), record.x().rows(), record.x().columns() / chosen);
  return record.x().columns() / chosen;
}

int64_t CheckConvolution(const v1::OperationRecord& record) {
  const v1::Operand& w = record.w();
  CheckOperand(w, w.rows(), w.columns());
  Require(w.columns() >= 2 && w.columns() <= kMaxTaps, "it has too few taps, or too many");
  CheckOperand(record.x(), 1, w.rows() * w.columns());
  for (const v1::Place& place : record.places())
    Require(Holds(w, place.column()), "it lacks a row of weights");
  return w.rows();
}

int64_t CheckDeltaRule(const v1::OperationRecord& record) {
  const v1::Operand& state = record.keys();
  CheckOperand(state, state.rows(), state.columns());
  Require(state.rows() <= kMaxDeltaKeySize && state.rows() % kDeltaRun == 0 &&
              state.columns() <= kMaxHeadSize && state.held().empty(),
          "a head has the wrong size");
  CheckOperand(record.x(), 1, (2 * state.rows()) + state.columns() + 4);
  return state.columns();
}

void CheckDraw(const v1::OperationRecord& record) {
  const v1::OperationRecord::Draw& draw = record.draw();
  Require(record.x().rows() == 1 && record.x().columns() <= kMaxSampledTokens,
          "a shape is out of range");
  Require(IsFinite(draw.temperature()) && draw.temperature() > 0 && draw.top_k() >= 0 &&
              draw.top_p() > 0 && draw.top_p() <= 1,
          "a setting of its draw is out of range");
}

// Whether a record of this kind may have the values that its output had before.
bool ReadsOutput(v1::RecordKind kind) {
  return kind == v1::RECORD_KIND_ADD || kind == v1::RECORD_KIND_TIMES_ACTIVATED ||
         kind == v1::RECORD_KIND_TIMES_SIGMOID || kind == v1::RECORD_KIND_EXPERT_SUM;
}

// Checks the operands of the record's kind, and returns the width of its output.
int64_t CheckKind(const v1::OperationRecord& record) {
  const int64_t columns = record.x().columns();
  switch (record.kind()) {
    case v1::RECORD_KIND_PRODUCT:
      return CheckProduct(record);
    case v1::RECORD_KIND_NORM:
      CheckNorm(record);
      return columns;
    case v1::RECORD_KIND_ADD:
    case v1::RECORD_KIND_TIMES_ACTIVATED:
    case v1::RECORD_KIND_TIMES_SIGMOID:
      CheckOperand(record.before(), record.x().rows(), columns);
      return columns;
    case v1::RECORD_KIND_GATE:
    case v1::RECORD_KIND_CLAMPED_GATE:
      Require(columns % 2 == 0, "a gate has an odd width");
      return columns / 2;
    case v1::RECORD_KIND_HEADS:
      CheckHeads(record);
      return columns;
    case v1::RECORD_KIND_ATTENTION:
      CheckAttention(record);
      return columns;
    case v1::RECORD_KIND_ROUTING:
      return CheckRouting(record);
    case v1::RECORD_KIND_EXPERT_SUM:
      return CheckExpertSum(record);
    case v1::RECORD_KIND_CONVOLUTION:
      return CheckConvolution(record);
    case v1::RECORD_KIND_DELTA_RULE:
      return CheckDeltaRule(record);
    case v1::RECORD_KIND_DRAW:
      CheckDraw(record);
      return 1;
    default:
      Require(record.kind() > 0 && v1::RecordKind_IsValid(record.kind()), "its kind is unknown");
      return columns;
  }
}

}  // namespace

void CheckRecord(const v1::OperationRecord& record) {
  static_assert(kMaxRecordBytes <= kMaxIntegerDepth);
  Require(FindArithmetic(record.arithmetic()) != nullptr, "its arithmetic is unknown");
  const Arithmetic& arithmetic = ArithmeticNamed(record.arithmetic());
  Require(arithmetic.same_bits == BitPromise::kOnOneArchitecture
              ? RuleOfRecord(record, record.architecture()).has_value()
              : record.architecture().empty(),
          "its architecture does not suit its arithmetic");
  Require(!record.places().empty() && record.places_size() <= kMaxRecordedSpots,
          "it has no places, or too many");
  CheckOperand(record.x(), record.x().rows(), record.x().columns(),
               /*may_be_narrow=*/record.kind() == v1::RECORD_KIND_LOOKUP);
  const int64_t columns = CheckKind(record);
  Require(!record.has_before() || ReadsOutput(record.kind()), "it has a stray operand");
  Require(!record.has_choices() || record.kind() == v1::RECORD_KIND_EXPERT_SUM,
          "it has a stray operand");
  Require(!record.has_rotations() || record.kind() == v1::RECORD_KIND_HEADS,
          "it has a stray operand");
  for (const v1::Place& place : record.places()) {
    Require(place.column() >= 0 && place.column() < columns && Holds(record.x(), place.row()) &&
                (!record.has_before() || Holds(record.before(), place.row())) &&
                (!record.has_choices() || Holds(record.choices(), place.row())) &&
                (!record.has_rotations() || Holds(record.rotations(), place.row())),
            "it lacks the inputs of a place");
  }
}

}  // namespace reprofarm
