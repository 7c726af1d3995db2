// Verdicts on tensor cores, screens, fresh seeds and what a card itself reports.
#include <algorithm>
#include <random>

#include "coordinator/scheduling/expectations.h"
#include "coordinator/verdict/judge.h"
#include "coordinator/verdict/references.h"
#include "report/report_text.h"
#include "tests/coordinator/fixtures.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

v1::Case ProductIn(const std::string& arithmetic,
                   v1::Distribution values = v1::DISTRIBUTION_PLAIN) {
  v1::Case spec = NewCase(arithmetic);
  *spec.mutable_gemm() = SuiteOf(1).cases(0).spec().gemm();
  spec.mutable_gemm()->set_weights(v1::WEIGHT_TYPE_F32);
  spec.mutable_gemm()->set_values(values);
  return spec;
}

v1::Case LargeProductIn(const std::string& arithmetic) {
  v1::Case spec = ProductIn(arithmetic);
  spec.mutable_gemm()->set_m(4096);
  spec.mutable_gemm()->set_n(4096);
  return spec;
}

v1::Case ScreenOf(const std::string& unit) {
  v1::Case spec = NewUnitCase();
  spec.mutable_screen()->set_unit(unit);
  return spec;
}

// A run of one case, with what the real coordinator expects of it.
class Cards {
 public:
  explicit Cards(const v1::Case& spec, bool has_fresh_seed = false)
      : evidence_{.suite = SuiteOf(1)} {
    *evidence_.suite.mutable_cases(0)->mutable_spec() = spec;
    evidence_.suite.mutable_cases(0)->set_fresh_seed(has_fresh_seed);
    PrepareSuite(evidence_.suite);
    evidence_.known_answers = {CommonAnswer(evidence_.suite.cases(0))};
  }

  // What the architecture's model gives. If only a sample is expected, the digest is `letter`'s.
  v1::Outcome Right(const std::string& architecture, std::string_view letter = "r") const {
    const v1::SuiteCase& suite_case = evidence_.suite.cases(0);
    const v1::Expectation& expected =
        *FindExpectation(suite_case, DiffersByArchitecture(suite_case.spec()) ? architecture : "");
    v1::Outcome outcome = Answers(letter);
    if (!expected.digest().empty()) outcome.mutable_digests(0)->set_digest(expected.digest());
    outcome.mutable_digests(0)->set_sample(expected.sample());
    return outcome;
  }

  Cards& Add(const std::string& architecture, const v1::Outcome& outcome) {
    const int64_t id = std::stoi(architecture.substr(3));
    evidence_.environments[id].set_architecture(architecture);
    CaseWork work{.assigned = ExistsOn(evidence_.suite.cases(0).spec(), architecture)};
    if (work.assigned) work.attempts.push_back({.environment = id, .outcome = outcome});
    evidence_.witnesses.push_back({.name = Cat('d', evidence_.witnesses.size()),
                                   .architecture = architecture,
                                   .cases = {work}});
    return *this;
  }
  Cards& AddRight(const std::string& architecture) {
    return Add(architecture, Right(architecture));
  }

  v1::Report Report() const { return Judge(evidence_).report; }
  std::string Ruling() const { return RulingOf(Report()); }

 private:
  Evidence evidence_;
};

v1::Outcome WithWrongSample(std::string_view letter) {
  v1::Outcome outcome = Answers(letter);
  outcome.mutable_digests(0)->set_sample(DigestOf('s'));
  return outcome;
}

TEST(TensorVerdictTest, GenerationsThatDifferAsTheModelSaysAreNoFinding) {
  Cards cards(ProductIn("tensor-f16"));
  cards.AddRight("sm_80").AddRight("sm_90").AddRight("sm_100");
  EXPECT_EQ(cards.Ruling(), "pass");
  const v1::CaseReport report = cards.Report().cases(0);
  EXPECT_NE(report.groups(1).known_answer(), report.groups(2).known_answer());
  EXPECT_FALSE(report.groups_differ());
}

TEST(TensorVerdictTest, ALoneCardWithAnotherGenerationsAnswerIsProvedWrong) {
  Cards cards(ProductIn("tensor-f16"));
  cards.Add("sm_80", cards.Right("sm_90")).AddRight("sm_90");
  EXPECT_EQ(cards.Ruling(), "fail device_fault(d0)");
  EXPECT_TRUE(cards.Report().findings(0).suspects(0).is_proved());
}

TEST(TensorVerdictTest, AMismatchWithAnUnconfirmedRuleBlamesNobodyAndPeersDecide) {
  for (const auto& [architecture, values] : {std::pair("sm_120", v1::DISTRIBUTION_PLAIN),
                                             {"sm_103", v1::DISTRIBUTION_PLAIN},
                                             {"sm_80", v1::DISTRIBUTION_SUBNORMAL}}) {
    Cards cards(ProductIn("tensor-bf16", values));
    EXPECT_EQ(cards.Add(architecture, Answers("a")).Ruling(), "incomplete");
    EXPECT_THAT(cards.Report().coverage().limited(0).reason(), HasSubstr("blames nobody"));
    EXPECT_EQ(cards.Add(architecture, Answers("a")).Ruling(), "pass");
    EXPECT_EQ(cards.Add(architecture, Answers("b")).Ruling(), "fail device_fault(d2)");
    EXPECT_FALSE(cards.Report().findings(0).suspects(0).is_proved());
  }
}

TEST(TensorVerdictTest, AMatchWithAnUnconfirmedRuleIsAWitness) {
  EXPECT_EQ(Cards(ProductIn("tensor-e4m3")).AddRight("sm_120").Ruling(), "pass");
}

TEST(TensorVerdictTest, ACardWithoutTheTypeIsNotExpectedToRunItAndCannotPassOnItAlone) {
  Cards cards(ProductIn("tensor-e4m3"));
  EXPECT_EQ(cards.Add("sm_80", {}).Ruling(), "incomplete");
  EXPECT_THAT(cards.Report().coverage().shortfalls(), ElementsAre(HasSubstr("for any case")));
  EXPECT_EQ(cards.AddRight("sm_89").Ruling(), "pass");
  EXPECT_EQ(cards.Report().coverage().not_expected(0).reason(), "its tensor cores lack that type");
}

TEST(TensorVerdictTest, InAnyFleetExactlyTheWrongCardsOfConfirmedGenerationsAreBlamed) {
  std::mt19937 random(1);
  const std::vector<std::string> architectures = {"sm_80", "sm_86", "sm_89", "sm_90", "sm_100"};
  for (int fleet = 0; fleet < 100; ++fleet) {
    const bool is_fresh = fleet % 10 == 0;
    Cards cards(is_fresh ? LargeProductIn("tensor-tf32") : ProductIn("tensor-tf32"), is_fresh);
    std::set<std::string> wrong;
    for (size_t i = 0, count = 1 + (random() % 9); i < count; ++i) {
      const std::string& architecture = architectures[random() % architectures.size()];
      const bool is_wrong = random() % 4 == 0;
      if (is_wrong) wrong.insert(Cat('d', i));
      cards.Add(architecture, is_wrong ? WithWrongSample(random() % 2 == 0 ? "a" : "b")
                                       : cards.Right(architecture));
    }
    const v1::Report report = cards.Report();
    std::set<std::string> blamed;
    for (const v1::Finding& it : report.findings())
      blamed.insert(it.devices().begin(), it.devices().end());
    ASSERT_EQ(blamed, wrong) << fleet;
    ASSERT_EQ(report.verdict(), wrong.empty() ? v1::VERDICT_PASS : v1::VERDICT_FAIL) << fleet;
  }
}

TEST(FreshSeedVerdictTest, AFleetThatIsWrongAlikeFails) {
  Cards cards(LargeProductIn("ordered"), /*has_fresh_seed=*/true);
  cards.Add("sm_80", WithWrongSample("a")).Add("sm_90", WithWrongSample("a"));
  EXPECT_EQ(cards.Ruling(), "fail regression(d0,d1)");
}

TEST(FreshSeedVerdictTest, AgreementWithoutASampleIsTooLittle) {
  Cards cards(LargeProductIn("ordered"), /*has_fresh_seed=*/true);
  EXPECT_EQ(cards.Add("sm_80", Answers("r")).Add("sm_80", Answers("r")).Ruling(), "incomplete");
  EXPECT_EQ(cards.AddRight("sm_90").Ruling(), "pass");
}

TEST(FreshSeedVerdictTest, ARightSampleExcusesNoDifferenceElsewhere) {
  Cards cards(LargeProductIn("ordered"), /*has_fresh_seed=*/true);
  cards.AddRight("sm_90").AddRight("sm_90").Add("sm_90", cards.Right("sm_90", "x"));
  EXPECT_EQ(cards.Ruling(), "fail device_fault(d2)");
}

TEST(ExactValuesVerdictTest, ALibraryThatMissesTheAnswerFailsButProvesNothingOfTheCard) {
  const v1::Case spec = ProductIn("vendor-fp8", v1::DISTRIBUTION_EXACT);
  EXPECT_EQ(Cards(spec).AddRight("sm_90").Ruling(), "pass");
  const v1::Report report = Cards(spec).Add("sm_90", Answers("a")).Report();
  EXPECT_EQ(RulingOf(report), "fail device_fault(d0)");
  EXPECT_FALSE(report.findings(0).suspects(0).is_proved());
  EXPECT_THAT(report.findings(0).next_step(), HasSubstr("suspect the library"));
}

TEST(ScreenVerdictTest, WhereNoSpecificationGivesTheBitsMultiprocessorsAndPeersVote) {
  Cards cards(ScreenOf("special"));
  EXPECT_EQ(cards.Add("sm_90", Answers("a")).Ruling(), "pass");
  EXPECT_EQ(cards.Add("sm_80", Answers("b")).Add("sm_90", Answers("a")).Ruling(), "pass");
  EXPECT_EQ(cards.Add("sm_90", Answers("c")).Ruling(), "fail device_fault(d3)");
  EXPECT_THAT(cards.Report().coverage().reach(3).wrong_units(), ElementsAre("special"));
}

TEST(ScreenVerdictTest, AnOutvotedMultiprocessorIsNamedWithItsUnit) {
  v1::Outcome outcome = Answers("a");
  outcome.mutable_self_checks()->set_launches(100'000);
  outcome.mutable_self_checks()->set_failures(1);
  v1::SmFault& fault = *outcome.mutable_locations()->add_sms();
  fault.set_sm(17);
  fault.set_unit("special");
  fault.add_bands(3);
  const v1::Report report = Cards(ScreenOf("special")).Add("sm_90", outcome).Report();
  EXPECT_EQ(RulingOf(report), "fail unstable(d0)");
  EXPECT_THAT(report.findings(0).summary(), HasSubstr("SM 17 in special (band 3)"));
}

TEST(CardReportTest, WhatPointsAtTheCardIsAFindingAndAProgramsXidIsNot) {
  const auto judge = [](const std::function<void(v1::Conditions&)>& report) {
    Cards cards(ScreenOf("fp32"));
    v1::Outcome outcome = cards.Right("sm_90");
    report(*outcome.mutable_conditions());
    const v1::Report judged = cards.Add("sm_90", outcome).Report();
    return judged.findings().empty() ? TroubleText(outcome.conditions())
                                     : Cat(RulingOf(judged), ' ', judged.findings(0).summary());
  };
  const std::string found = "fail device_error(d0) The card of d0 reported ";
  EXPECT_EQ(judge([](auto& it) { it.add_xids(48); }), found + "Xid 48.");
  EXPECT_EQ(judge([](auto& it) { it.set_uncorrected_errors(2); }),
            found + "2 uncorrectable ECC errors.");
  EXPECT_EQ(judge([](auto& it) { it.set_remap_pending(true); }), found + "a pending row remap.");
  EXPECT_EQ(judge([](auto& it) { it.set_remap_failed(true); }), found + "a failed row remap.");
  EXPECT_EQ(judge([](auto& it) { it.add_program_xids(31); }), "Xid 31, which a program can cause");
  EXPECT_EQ(judge([](auto& it) { it.set_corrected_errors(5); }),
            "5 corrected and 0 uncorrected ECC errors");
}

}  // namespace
}  // namespace reprofarm
