// What a fault means on later nights: proofs, waivers, closing, and a card's return to service.
#include "coordinator/history/baselines.h"
#include "tests/coordinator/nights_fixture.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class OpenFaultsTest : public NightsTest {
 protected:
  void Prove(char letter, bool is_refuted) {
    Do([&](Farm& farm) {
      farm.store().findings().AddProof(CaseId(suite().cases(0).spec()), DigestOf(letter),
                                       is_refuted, 1);
    });
  }

  std::string Approve(int64_t run) {
    v1::ApprovalRequest request;
    request.set_run(run);
    *request.mutable_note() = AnyNote();
    return MessageOf(ErrorKind::kBadInput, [&] {
      Do([&](Farm& farm) { ApproveRun(farm.store(), request, farm.now()); });
    });
  }

  std::string Return(const std::string& device, bool force = false) {
    return MessageOf(ErrorKind::kBadInput,
                     [&] { Change(device, v1::DEVICE_STATE_IN_SERVICE, force); });
  }
};

TEST_F(OpenFaultsTest, CardsThatGiveARefutedDigestCannotVouchForEachOther) {
  Night("ABB");
  Prove('B', /*is_refuted=*/true);
  EXPECT_EQ(Ruling("ABB"), "fail device_fault(b,c)");
  Change("a", v1::DEVICE_STATE_DRAINED);
  const v1::Report report = Night("-BB");
  EXPECT_EQ(RulingOf(report), "fail device_fault(b,c)");
  EXPECT_EQ(report.findings(0).first_run(), 2);
  EXPECT_THAT(Approve(report.run().id()), HasSubstr("two witnesses"));
}

TEST_F(OpenFaultsTest, ADigestThatWasRefutedAfterItsRunPassedCannotBeApprovedOrImported) {
  EXPECT_EQ(Ruling("BBB"), "pass");
  Prove('B', /*is_refuted=*/true);
  EXPECT_THAT(Approve(1), HasSubstr("two witnesses"));
  v1::ImportBaselinesRequest request;
  *request.mutable_note() = AnyNote();
  v1::Baseline& baseline = *request.add_baselines();
  baseline.set_case_id(CaseId(suite().cases(0).spec()));
  baseline.set_digest(DigestOf('B'));
  const auto import = [&](Farm& farm) { ImportBaselines(farm.store(), request, farm.now()); };
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Do(import); }), HasSubstr("refuted"));
}

TEST_F(OpenFaultsTest, NoVoteStandsAgainstAnUpheldDigest) {
  Night("AAA");
  Prove('A', /*is_refuted=*/false);
  EXPECT_EQ(Ruling("ABB"), "fail device_fault()");
  EXPECT_EQ(Ruling("BBB"), "fail regression()");
}

TEST_F(OpenFaultsTest, AProvedCardIsNoWitnessHasNoVoteAndIsNamedByAPass) {
  Night("AA~");
  const v1::Report report = Night("AAA");
  EXPECT_EQ(RulingOf(report), "pass");
  EXPECT_THAT(CoverageText(report), HasSubstr("With an open, proved fault: c."));
  suite().mutable_require()->set_allow_missing(1);
  EXPECT_EQ(Ruling("A-A"), "incomplete");
  EXPECT_EQ(Ruling("ABB"), "fail device_fault()");
}

TEST_F(OpenFaultsTest, AnIntermittentFaultClosesOnlyAfterEnoughCleanExecutions) {
  Night("AA~");
  ASSERT_EQ(OpenFindings().at(0).suspects(0).clean_executions_needed(), 25);
  UpgradeDriver(2);
  suite().mutable_cases(0)->set_repeats(12);
  Night("AAA");
  Night("AAA");
  EXPECT_THAT(OpenFindings(), SizeIs(1));
  Night("AAA");
  EXPECT_THAT(OpenFindings(), IsEmpty());
}

TEST_F(OpenFaultsTest, ARelapseStartsTheCountAgainAtTheRarerRate) {
  Night("AA~");
  suite().mutable_cases(0)->set_repeats(20);
  Night("AAA");
  Night("AA~");
  const v1::Suspect suspect = OpenFindings().at(0).suspects(0);
  EXPECT_EQ(suspect.clean_executions(), 0);
  EXPECT_GT(suspect.clean_executions_needed(), 50);
}

TEST_F(OpenFaultsTest, ANewBuildRepairsNoCard) {
  Night("AAB");
  Upgrade(2, "build");
  Upgrade(2, "compiler");
  Night("AAA");
  EXPECT_THAT(OpenFindings(), SizeIs(1));
}

TEST_F(OpenFaultsTest, AFindingClosesDeviceByDevice) {
  Night("AAA");
  Prove('B', /*is_refuted=*/true);
  Night("ABB");
  UpgradeDriver(1);
  EXPECT_EQ(Ruling("AAA"), "pass");
  EXPECT_THAT(OpenFindings().at(0).devices(), ElementsAre("c"));
  UpgradeDriver(2);
  Night("AAA");
  EXPECT_THAT(OpenFindings(), IsEmpty());
}

TEST_F(OpenFaultsTest, AProvedCardReturnsOnlyAfterItsSoak) {
  Night("AA~");
  Change("c", v1::DEVICE_STATE_QUARANTINED);
  EXPECT_THAT(Return("c"), HasSubstr("takes 25 clean executions of that case, and it has had 0"));
  SubmitFor({"a", "c"});
  WorkOff(agent(0));
  WorkOff(agent(2), Answers(std::string(25, 'A')));
  EXPECT_EQ(Return("c"), "(no error)");
  EXPECT_THAT(OpenFindings(), IsEmpty());
}

TEST_F(OpenFaultsTest, AForcedReturnClearsNothing) {
  Night("AA~");
  Change("c", v1::DEVICE_STATE_DRAINED);
  EXPECT_THAT(Return("c"), HasSubstr("--force"));
  EXPECT_EQ(Return("c", /*force=*/true), "(no error)");
  EXPECT_THAT(Night("AAA").coverage().open_faults(), SizeIs(1));
}

TEST_F(OpenFaultsTest, AWaiverCoversNoOtherKindOrArithmetic) {
  for (const bool changes_kind : {true, false}) {
    suite() = SuiteOf(1);
    Waive(Night("AAB").findings(0).id(), 100h);
    EXPECT_EQ(Ruling("AAB"), "pass device_fault(c)");
    if (!changes_kind) suite().mutable_cases(0)->mutable_spec()->set_arithmetic("integer");
    EXPECT_EQ(Night(changes_kind ? "AA~" : "AAB").verdict(), v1::VERDICT_FAIL);
    EXPECT_FALSE(OpenFindings().at(0).has_waiver());
    v1::FindingRequest request;
    request.set_finding(OpenFindings().at(0).id());
    *request.mutable_note() = AnyNote();
    Do([&](Farm& farm) { CloseFinding(farm.store(), request, farm.now()); });
  }
}

TEST_F(OpenFaultsTest, AFaultInOurArithmeticNeitherOverwritesNorSharesTheWaiverOfALibrarys) {
  suite().mutable_cases(0)->mutable_spec()->set_arithmetic("vendor-fp32");
  const v1::Finding first = Night("AAB").findings(0);
  Waive(first.id(), 100h);
  suite() = SuiteOf(1);
  EXPECT_EQ(Ruling("AAB"), "fail device_fault(c)");
  ASSERT_THAT(OpenFindings(), SizeIs(2));
  EXPECT_EQ(OpenFindings()[0].case_(), first.case_());
}

TEST_F(OpenFaultsTest, ALaterFaultInAnotherCaseErasesNothing) {
  const v1::Finding first = Night("AA~").findings(0);
  suite().mutable_cases(0)->mutable_spec()->mutable_gemm()->set_seed(1);
  Night("AAB");
  Night("AA~");
  const v1::Finding kept = OpenFindings().at(0);
  EXPECT_EQ(std::pair(kept.kind(), kept.case_()), std::pair(first.kind(), first.case_()));
}

TEST_F(OpenFaultsTest, TheOverviewIsNoPassWithAWaivedCardInServiceAndFailsWhenTheWaiverEnds) {
  Waive(Night("AAB").findings(0).id(), 25h);
  Night("AAB");
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_INCOMPLETE);
  EXPECT_THAT(Overview().excused(), ElementsAre("c"));
  Change("c", v1::DEVICE_STATE_QUARANTINED);
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_PASS);
  Pass(1h);
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_FAIL);
}

TEST_F(OpenFaultsTest, ALateResultIsJudgedUnderTheWaiverOfItsRun) {
  Waive(Night("AAB").findings(0).id(), 2h);
  suite().mutable_require()->set_allow_missing(1);
  for (int i = 0; i < 3; ++i) Connect(agent(i));
  Agent late = Join("d");
  const int64_t run = Submit(suite());
  const v1::Lease lease = AskForWork(late);
  Leave(late);
  for (int i = 0; i < 3; ++i) WorkOff(agent(i), Answers(i == 2 ? "B" : "A"));
  Pass(1h);
  Pass(2h);
  ASSERT_EQ(Status(run), "pass");
  Connect(late);
  Deliver(late, lease);
  EXPECT_EQ(Status(run), "pass");
}

}  // namespace
}  // namespace reprofarm
