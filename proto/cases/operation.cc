// One of a decoder's operations other than a product, on generated rows.
#include <algorithm>

#include "kernels/math/ordered.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

class OperationCases final : public CaseKind {
 public:
  std::string Identity(const v1::Case& spec) const override {
    const v1::OperationCase& operation = spec.operation();
    return ArithmeticIdentity(spec) + Cat(Word(operation.kind()), '=', operation.rows(), ',',
                                          operation.columns(), ',', operation.heads(), ',',
                                          operation.key_heads(), "\nseed=", operation.seed(),
                                          ValuesText("\nvalues=", operation.values()), '\n');
  }

  std::string Name(const v1::Case& spec) const override {
    const v1::OperationCase& operation = spec.operation();
    return Cat(
        Word(operation.kind()), ' ', operation.rows(), 'x', operation.columns(),
        IsAttention(operation) ? Cat(" heads ", operation.heads(), '/', operation.key_heads()) : "",
        ValuesText(" ", operation.values()), SeedText(operation.seed()), ArithmeticText(spec));
  }

  double Cost(const v1::Case& spec, const v1::Variation& /*variation*/) const override {
    constexpr int64_t kElementCost = 30;  // This includes generating the element.
    const v1::OperationCase& operation = spec.operation();
    const bool is_square = operation.kind() == v1::OPERATION_KIND_ATTENTION;
    return static_cast<double>(operation.rows()) * static_cast<double>(operation.columns()) *
           static_cast<double>(std::max<int64_t>(operation.heads(), 1)) *
           static_cast<double>(kElementCost + (is_square ? operation.rows() : 0));
  }

  void Check(const v1::Case& spec) const override {
    constexpr int64_t kMaxRows = int64_t{1} << 24;
    constexpr int64_t kMaxHeads = 1024;
    const v1::OperationCase& operation = spec.operation();
    const auto attend = [](std::string_view name) {
      return ArithmeticNamed(name).attention.attend;
    };
    if (spec.arithmetic() != kDefaultArithmetic &&
        (!IsAttention(operation) || attend(spec.arithmetic()) == attend(kDefaultArithmetic))) {
      throw BadInput(
          spec.arithmetic(),
          " arithmetic computes this operation as ordered does; leave \"arithmetic\" out");
    }
    CheckRange("the operation's kind", operation.kind(), 1, v1::OperationKind_MAX);
    CheckRange("the kind of values", operation.values(), 0, v1::Distribution_MAX);
    if (operation.values() == v1::DISTRIBUTION_EXACT)
      throw BadInput("only a [[gemm]] has exact values");
    CheckRange("rows", operation.rows(), 1, kMaxRows);
    if (!IsAttention(operation)) {
      CheckRange("columns", operation.columns(), 1, kMaxRows);
      CheckRange("rows × columns", operation.rows() * operation.columns(), 1, kMaxElements);
      if (operation.heads() != 0 || operation.key_heads() != 0) {
        throw BadInput("only attention has heads");
      }
      return;
    }
    CheckRange("columns, the size of a head,", operation.columns(), 2, kMaxHeadSize);
    CheckRange("heads", operation.heads(), 1, kMaxHeads);
    CheckRange("key_heads", operation.key_heads(), 1, operation.heads());
    if (operation.columns() % 2 != 0 || operation.heads() % operation.key_heads() != 0) {
      throw BadInput("columns must be even, and key_heads must divide heads");
    }
  }

  int64_t OutputRows(const v1::Case& spec, int64_t /*sequence*/) const override {
    const v1::OperationCase& operation = spec.operation();
    return operation.kind() == v1::OPERATION_KIND_ATTENTION_STEP ? 1 : operation.rows();
  }

  bool IsUsersProgram() const override { return false; }
  bool GeneratesTokens() const override { return false; }
  bool HasTranscript(const v1::Case& /*spec*/) const override { return false; }
};

}  // namespace

const CaseKind& OperationKind() {
  static const OperationCases kKind;
  return kKind;
}

}  // namespace reprofarm
