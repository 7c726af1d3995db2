#include "coordinator/scheduling/expectations.h"

#include <algorithm>
#include <random>

#include "coordinator/scheduling/known_answers.h"
#include "kernels/reference/reference_backend.h"
#include "kernels/screens/reference.h"
#include "proto/cases/case.h"
#include "proto/suite_check.h"
#include "replay/generated.h"
#include "replay/unit_digests.h"

namespace reprofarm {
namespace {

enum class Method { kNone, kUnit, kExactTable, kWhole, kSample };

// One blank expectation for each rule that the case may meet, or one for all devices.
std::vector<v1::Expectation> BlankExpectations(const v1::Case& spec) {
  const std::optional<TensorType> type = TensorTypeOf(spec);
  if (!type || !DiffersByArchitecture(spec)) return std::vector<v1::Expectation>(1);
  std::vector<TensorRule> rules;
  std::vector<v1::Expectation> blanks;
  for (const GpuGeneration& generation : Generations()) {
    const std::optional<TensorRule> rule = generation.RuleFor(*type);
    if (!rule) continue;
    const size_t index = std::ranges::find(rules, *rule) - rules.begin();
    if (index == rules.size()) {
      rules.push_back(*rule);
      blanks.emplace_back();
    }
    blanks[index].add_architectures(std::string(generation.architecture));
  }
  return blanks;
}

Method MethodFor(const v1::SuiteCase& suite_case) {
  const v1::Case& spec = suite_case.spec();
  if (spec.has_screen() && !UnitNamed(spec.screen().unit()).IsSpecified()) return Method::kNone;
  if (TestsAUnit(spec)) return Method::kUnit;
  if (spec.gemm().values() == v1::DISTRIBUTION_EXACT) return Method::kExactTable;
  const bool is_small = Cost(spec, {}, 1) <= kMostWholeProductWork;
  if (suite_case.fresh_seed())
    return is_small || spec.has_operation() ? Method::kWhole : Method::kSample;
  const bool is_generated = spec.has_gemm() && spec.gemm().tensors().empty();
  return is_generated && is_small && DiffersByArchitecture(spec) ? Method::kWhole : Method::kNone;
}

// Roughly the multiply-adds of one expectation. Making or hashing an element counts as several.
double WorkOf(const v1::Case& spec, Method method) {
  constexpr double kPerElement = 8;
  const auto product = [&](double m, double n) {
    const auto k = static_cast<double>(spec.gemm().k());
    return (m * n * k) + (kPerElement * (((m + n) * k) + (m * n)));
  };
  const auto m = static_cast<double>(spec.gemm().m());
  const auto n = static_cast<double>(spec.gemm().n());
  switch (method) {
    case Method::kNone:
      return 0;
    case Method::kExactTable:
      return (product(ExactValues::kPatterns, ExactValues::kPatterns) / 2) + (kPerElement * m * n);
    case Method::kSample:
      return product(std::min<double>(m, Sample::kSide), std::min<double>(n, Sample::kSide));
    case Method::kUnit:
    case Method::kWhole:
      break;
  }
  if (spec.has_memory()) return 0;
  return spec.has_gemm() ? product(m, n) : Cost(spec, {}, 1);
}

Digest ComputeUnitAnswer(const v1::Case& spec, const v1::Expectation& blank) {
  if (spec.has_memory()) return SweepDigest(0);
  const Unit& unit = UnitNamed(spec.screen().unit());
  reference::ScreenInputs inputs{.key = KeyOfSeed(spec.screen().seed())};
  if (!blank.architectures().empty())
    inputs.rule = RuleOf(GenerationNamed(blank.architectures(0)), unit.type);
  std::vector<uint32_t> words(kScreenWords);
  reference::Screen(unit, inputs, words);
  return ScreenDigest(words);
}

Digest ComputeExactAnswer(const v1::Case& spec) {
  ExactValues exact = ExactValuesOf(spec);
  std::vector<float> row(spec.gemm().n());
  Sha256 hash;
  for (int64_t m = 0; m < spec.gemm().m(); ++m) {
    exact.YRow(m, row);
    hash.Add(BytesOf(row));
  }
  return hash.Finish();
}

// Returns the digest of the output, or of its sample.
Digest ComputeOnReference(const v1::Case& spec, Method method, const v1::Expectation& blank) {
  ReferenceBackend backend;
  if (!blank.architectures().empty()) backend.Emulate(blank.architectures(0));
  SingleInputs inputs{.runner = OperationRunner(backend, spec.arithmetic())};
  if (spec.has_operation()) {
    GenerateOperation(spec.operation(), inputs);
  } else {
    inputs.operation = method == Method::kSample ? GenerateSampleProduct(inputs.runner, spec.gemm())
                                                 : GenerateProduct(inputs.runner, spec);
  }
  const Matrix shape = OutputOf(inputs.operation);
  const Matrix output = inputs.runner.NewMatrix(shape.rows, shape.columns);
  inputs.runner.Run(WithOutput(inputs.operation, output));
  return Sha256::Of(BytesOf(Download(backend, output)));
}

// An expectation that has yet to be computed.
struct Pending {
  const v1::Case* spec;
  Method method;
  v1::Expectation* expectation;

  void Compute() const {
    if (method == Method::kUnit)
      return expectation->set_digest(ComputeUnitAnswer(*spec, *expectation));
    if (method == Method::kExactTable) return expectation->set_digest(ComputeExactAnswer(*spec));
    *(method == Method::kSample ? expectation->mutable_sample() : expectation->mutable_digest()) =
        ComputeOnReference(*spec, method, *expectation);
  }
};

// Adds the case's expectations, and lists those that do not ship in the binary. Returns their work.
double Plan(v1::SuiteCase& suite_case, Method method, std::vector<Pending>& pending) {
  const v1::Case& spec = suite_case.spec();
  double work = 0;
  for (v1::Expectation& blank : BlankExpectations(spec)) {
    v1::Expectation& added = *suite_case.add_expected() = std::move(blank);
    added.set_digest(KnownAnswer(AnswerKey(CaseId(spec), added)));
    if (!added.digest().empty()) continue;
    pending.push_back({&spec, method, &added});
    work += WorkOf(spec, method);
  }
  return work;
}

// It is short enough to type, and any JSON reader keeps it whole.
uint64_t DrawSeed() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1'000'000'000, 999'999'999'999)(source);
}

}  // namespace

void PrepareSuite(v1::Suite& suite) {
  CheckSuite(suite);
  std::vector<Pending> pending;
  std::vector<v1::SuiteCase*> optional;
  double work = 0;
  for (v1::SuiteCase& suite_case : *suite.mutable_cases()) {
    suite_case.clear_expected();
    if (suite_case.fresh_seed()) SetSeed(DrawSeed(), *suite_case.mutable_spec());
    const Method method = MethodFor(suite_case);
    if (method == Method::kWhole && !suite_case.fresh_seed()) {
      optional.push_back(&suite_case);
    } else if (method != Method::kNone) {
      work += Plan(suite_case, method, pending);
    }
    if (work <= kMostExpectedWork) continue;
    throw BadInput(
        "the answers of the suite's fresh seeds, exact values and screens are more work ",
        "than the coordinator does for one run; split the suite, or make its cases smaller");
  }
  // Peers can check a small tensor product too, so it gets answers only while there is room.
  for (v1::SuiteCase* suite_case : optional) {
    const v1::Case& spec = suite_case->spec();
    const auto rules = static_cast<double>(BlankExpectations(spec).size());
    if (work + (rules * WorkOf(spec, Method::kWhole)) <= kMostExpectedWork)
      work += Plan(*suite_case, Method::kWhole, pending);
  }
  for (const Pending& it : pending) it.Compute();
}

v1::Suite AsSubmitted(v1::Suite suite) {
  for (v1::SuiteCase& suite_case : *suite.mutable_cases()) {
    suite_case.clear_expected();
    if (suite_case.fresh_seed()) SetSeed(0, *suite_case.mutable_spec());
  }
  return suite;
}

Digest CommonAnswer(const v1::SuiteCase& suite_case) {
  for (const v1::Expectation& it : suite_case.expected()) {
    if (it.architectures().empty() && !it.digest().empty()) return it.digest();
  }
  return KnownAnswer(CaseId(suite_case.spec()));
}

std::vector<v1::Expectation> ComputeUnitAnswers(const v1::Case& spec) {
  std::vector<v1::Expectation> answers = BlankExpectations(spec);
  for (v1::Expectation& it : answers) it.set_digest(ComputeUnitAnswer(spec, it));
  return answers;
}

}  // namespace reprofarm
