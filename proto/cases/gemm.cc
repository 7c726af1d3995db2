// A matrix product, of generated values or of a user's tensors.
#include "base/format/hex.h"
#include "kernels/tensor_cores/exact_values.h"
#include "proto/cases/case.h"
#include "proto/enum_words.h"

namespace reprofarm {
namespace {

class GemmCases final : public CaseKind {
 public:
  std::string Identity(const v1::Case& spec) const override {
    const v1::GemmCase& gemm = spec.gemm();
    return Cat(ArithmeticIdentity(spec), "gemm=", gemm.m(), ',', gemm.n(), ',', gemm.k(),
               "\nweights=", Word(gemm.weights()), "\nseed=", gemm.seed(),
               ValuesText("\nvalues=", gemm.values()), '\n',
               gemm.tensors().empty() ? "" : Cat("tensors=", Hex(gemm.tensors()), '\n'));
  }

  std::string Name(const v1::Case& spec) const override {
    const v1::GemmCase& gemm = spec.gemm();
    return Cat("gemm ", gemm.m(), 'x', gemm.n(), 'x', gemm.k(), ' ', Word(gemm.weights()),
               ValuesText(" ", gemm.values()), SeedText(gemm.seed()),
               gemm.tensors().empty()
                   ? ""
                   : Cat(' ', gemm.tensors_name(), " #", Hex(gemm.tensors().substr(0, 3))),
               ArithmeticText(spec));
  }

  double Cost(const v1::Case& spec, const v1::Variation& /*variation*/) const override {
    const v1::GemmCase& gemm = spec.gemm();
    return static_cast<double>(gemm.m()) * static_cast<double>(gemm.n()) *
           static_cast<double>(gemm.k());
  }

  void Check(const v1::Case& spec) const override {
    const v1::GemmCase& gemm = spec.gemm();
    CheckRange("the kind of values", gemm.values(), 0, v1::Distribution_MAX);
    if (!gemm.tensors().empty()) {
      if (gemm.tensors().size() != kDigestBytes) throw BadInput("tensors have no content hash");
      CheckName("the name of a tensors file", gemm.tensors_name());
    }
    CheckRange("m", gemm.m(), 1, kMaxDimension);
    CheckRange("n", gemm.n(), 1, kMaxDimension);
    CheckRange("k", gemm.k(), 1, kMaxDimension);
    CheckRange("m × k", gemm.m() * gemm.k(), 1, kMaxElements);
    CheckRange("n × k", gemm.n() * gemm.k(), 1, kMaxElements);
    CheckRange("m × n", gemm.m() * gemm.n(), 1, kMaxElements);
    CheckRange("the weights' type", gemm.weights(), v1::WEIGHT_TYPE_BF16, v1::WeightType_MAX);
    CheckRange(Cat("with ", spec.arithmetic(), " arithmetic, k"), gemm.k(), 0,
               ArithmeticNamed(spec.arithmetic()).max_depth);
    if (gemm.values() != v1::DISTRIBUTION_EXACT) return;
    if (!gemm.tensors().empty()) throw BadInput("a file of tensors has values of its own");
    if (ArithmeticNamed(spec.arithmetic()).exact.sum_bits == 0) {
      throw BadInput(spec.arithmetic(), " arithmetic rounds even small integers, so it has no ",
                     "exact values; choose other \"values\"");
    }
    CheckRange("with exact values, k", gemm.k(), 1, ExactValues::kMaxDepth);
  }

  int64_t OutputRows(const v1::Case& spec, int64_t /*sequence*/) const override {
    return spec.gemm().m();
  }

  bool IsUsersProgram() const override { return false; }
  bool GeneratesTokens() const override { return false; }
  bool HasTranscript(const v1::Case& /*spec*/) const override { return false; }
};

}  // namespace

const CaseKind& GemmKind() {
  static const GemmCases kKind;
  return kKind;
}

}  // namespace reprofarm
