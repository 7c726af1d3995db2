#include "proto/cases/case_kind.h"

#include "base/error.h"
#include "kernels/arithmetic.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

// Stands for a kind of case that a later release added.
class UnknownCases final : public CaseKind {
 public:
  std::string Identity(const v1::Case& spec) const override { return spec.SerializeAsString(); }
  std::string Name(const v1::Case& /*spec*/) const override { return "an unknown kind of case"; }
  double Cost(const v1::Case& /*spec*/, const v1::Variation& /*variation*/) const override {
    return 0;
  }
  void Check(const v1::Case& spec) const override { throw BadInput("this is ", Name(spec)); }
  int64_t OutputRows(const v1::Case& /*spec*/, int64_t /*sequence*/) const override { return 0; }
  bool IsUsersProgram() const override { return false; }
  bool GeneratesTokens() const override { return false; }
  bool HasTranscript(const v1::Case& /*spec*/) const override { return false; }
};

}  // namespace

const CaseKind& KindOf(const v1::Case& spec) {
  switch (spec.workload_case()) {
    case v1::Case::kGemm:
      return GemmKind();
    case v1::Case::kOperation:
      return OperationKind();
    case v1::Case::kModel:
      return ModelKind();
    case v1::Case::kCommand:
      return CommandKind();
    case v1::Case::kScreen:
      return ScreenKind();
    case v1::Case::kMemory:
      return MemoryKind();
    case v1::Case::WORKLOAD_NOT_SET:
      break;
  }
  static const UnknownCases kUnknown;
  return kUnknown;
}

std::string ArithmeticIdentity(const v1::Case& spec) {
  return Cat("arithmetic=", spec.arithmetic(), '/', spec.arithmetic_version(),
             "\ngenerator=", spec.generator_version(), "\nfingerprint=", spec.fingerprint_version(),
             '\n');
}

std::string ArithmeticText(const v1::Case& spec) {
  return spec.arithmetic() == kDefaultArithmetic ? "" : Cat(' ', spec.arithmetic());
}

std::string ValuesText(std::string_view before, v1::Distribution values) {
  return values > v1::DISTRIBUTION_PLAIN ? Cat(before, Word(values)) : "";
}

std::string SeedText(uint64_t seed) { return seed == 0 ? "" : Cat(" seed ", seed); }

}  // namespace reprofarm
