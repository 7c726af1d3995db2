// Tests that every device and every result is accounted for, and that one bad job spoils no other.
#include "report/gaps.h"
#include "tests/coordinator/nights_fixture.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class AccountingTest : public NightsTest {
 protected:
  Agent JoinOnce(const std::string& name) {
    v1::Hello hello = HelloOf(name);
    hello.set_once(true);
    return Join(hello);
  }

  void WorkOffAll() {
    for (int i = 0; i < 3; ++i) WorkOff(agent(i));
  }

  void TellSoFar(const Agent& agent, const v1::Lease& lease, std::string_view letters) {
    v1::AgentMessage message;
    v1::Result& result = *message.mutable_heartbeat()->mutable_so_far() =
        ResultMessage(lease, Answers(letters)).result();
    *result.mutable_environment() = agent.hello.environment();
    result.mutable_outcome()->set_is_partial(true);
    Tell(agent, message);
  }

  v1::Verdict Compare(int64_t first, int64_t second) {
    v1::CompareRequest request;
    request.set_first_run(first);
    request.set_second_run(second);
    return reader().Compare(request).verdict();
  }
};

TEST_F(AccountingTest, WhatATaskReportedOnItsWayStandsWhateverItReportsLater) {
  const int64_t run = Submit();
  const v1::Lease lease = AskForWork(agent(2));
  TellSoFar(agent(2), lease, "AB");
  Deliver(agent(2), lease, Answers("A"));
  WorkOffAll();
  EXPECT_EQ(RulingOf(Report(run)), "fail unstable(c)");
}

TEST_F(AccountingTest, PartialResultsUseUpNoTryAndAreNoCoverage) {
  const int64_t run = Submit();
  for (int i = 0; i < 2 * kMaxInterruptions; ++i) TellSoFar(agent(2), AskForWork(agent(2)), "A");
  EXPECT_EQ(Report(run).coverage().ran(), 0);
  WorkOffAll();
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(AccountingTest, ARestoredRunTakesAResultOnALeaseThatItsBackupLacks) {
  const int64_t run = Submit();
  v1::Lease lease = AskForWork(agent(2));
  lease.set_attempt(3);
  Do([](Farm& farm) { farm.store().runs().MarkRestored(); });
  EXPECT_EQ(Deliver(agent(2), lease, Answers("AB")), "");
  EXPECT_EQ(RulingOf(Report(run)), "fail unstable(c)");
}

TEST_F(AccountingTest, AOnceAgentThatLeavesWithATaskInHandIsMissing) {
  const Agent batch = JoinOnce("batch");
  const int64_t run = Submit();
  AskForWork(batch);
  WorkOffAll();
  Leave(batch);
  Pass(31s);
  EXPECT_EQ(Status(run), "incomplete");
  EXPECT_EQ(Report(run).coverage().missing(0).reason(), "its agent left with a task in hand");
}

TEST_F(AccountingTest, ANamedDeviceIsMissingHoweverItLeft) {
  Leave(JoinOnce("batch"));
  const int64_t run = SubmitFor({"a", "b", "c", "batch"});
  Change("c", v1::DEVICE_STATE_DRAINED);
  WorkOffAll();
  Pass(31s);
  EXPECT_EQ(Status(run), "incomplete");
  EXPECT_EQ(Report(run).coverage().missing_size(), 2);
}

TEST_F(AccountingTest, AReportNamesEachDeviceThatWasLeftOutAndWhy) {
  v1::Hello hello = HelloOf("capped");
  hello.set_cost_cap(1);
  Leave(Join("gone"));
  Pass(std::chrono::days(8));
  for (const char* name : {"drained", "quarantined", "retired", "taken"}) Join(name);
  Join(hello);
  Change("drained", v1::DEVICE_STATE_DRAINED);
  Change("quarantined", v1::DEVICE_STATE_QUARANTINED);
  Change("retired", v1::DEVICE_STATE_RETIRED);
  const int64_t run = Submit();
  Change("taken", v1::DEVICE_STATE_DRAINED);
  WorkOffAll();
  const v1::Report report = Report(run);
  EXPECT_EQ(RulingOf(report), "pass");
  std::vector<std::string> lines;
  for (const SharedGap& gap : GroupByReason(report.coverage().left_out()))
    lines.push_back(GapText(gap));
  EXPECT_THAT(
      lines,
      ElementsAre(HasSubstr("capped: capped by --cost-cap"), "drained: drained by a test: a reason",
                  HasSubstr("gone: expired, last seen "),
                  "quarantined: quarantined by a test: a reason", "taken: drained during the run"));
  EXPECT_EQ(Overview().fleet(0).expired(), 1);
}

TEST_F(AccountingTest, AComparisonNeedsTwoWholeRunsOnTheSameCardsAndASecondThatPasses) {
  suite().mutable_require()->set_allow_missing(0.5);
  for (const char* answers : {"AA-", "AAB", "AAA", "AAA", "A--", "AAB", "AAB"}) Night(answers);
  EXPECT_EQ(Compare(1, 2), v1::VERDICT_FAIL) << "it broke a card that was busy";
  EXPECT_EQ(Compare(1, 3), v1::VERDICT_INCOMPLETE);
  EXPECT_EQ(Compare(3, 1), v1::VERDICT_INCOMPLETE);
  EXPECT_EQ(Compare(3, 4), v1::VERDICT_PASS);
  EXPECT_EQ(Compare(5, 5), v1::VERDICT_INCOMPLETE);
  EXPECT_EQ(Compare(6, 7), v1::VERDICT_FAIL);
}

TEST_F(AccountingTest, ASubmissionKeyGivesNoRunOfAnotherSuite) {
  Submit(SuiteOf(1), "key");
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Submit(SuiteOf(2), "key"); }),
              HasSubstr("another suite"));
}

TEST_F(AccountingTest, OutputsWithNanAreNoAgreementUnlessTheCaseAllowsThem) {
  v1::Outcome outcome = Answers("A");
  outcome.set_nan_output("logits");
  for (const bool allows : {false, true}) {
    v1::Suite suite = SuiteOf(1);
    suite.mutable_cases(0)->set_allow_nan(allows);
    const int64_t run = SubmitFor({"a", "b"}, suite);
    WorkOff(agent(0), outcome);
    WorkOff(agent(1), outcome);
    EXPECT_EQ(Status(run), allows ? "pass" : "incomplete");
  }
  EXPECT_THAT(Report(1).coverage().missing(0).reason(), HasSubstr("logits holds NaN"));
}

TEST_F(AccountingTest, ADrillThatHitNothingIsNamed) {
  const int64_t run = Submit();
  for (int i = 0; i < 3; ++i) {
    v1::Outcome outcome = Answers("A");
    if (i < 2) outcome.set_drill_hits(i);
    WorkOff(agent(i), outcome);
  }
  EXPECT_THAT(CoverageText(Report(run)), HasSubstr("The drill on a hit nothing."));
}

TEST_F(AccountingTest, ADrillIsNotCalledIdleForATaskThatDidNotFinish) {
  const int64_t run = SubmitFor({"a"}, SuiteOf(1));
  v1::Outcome outcome = Trouble(v1::PROBLEM_KIND_INTERRUPTED);
  outcome.set_drill_hits(0);
  WorkOff(agent(0), outcome);
  EXPECT_EQ(Status(run), "incomplete");
  EXPECT_THAT(Report(run).idle_drills(), IsEmpty());
}

TEST_F(AccountingTest, AProvedFaultIsAnnouncedAndRerunWhileItsDeviceHasWorkLeft) {
  const int64_t run = Submit(SuiteOf(3));
  Deliver(agent(2), AskForWork(agent(2)), Answers("AB"));
  Pass(1s);
  EXPECT_THAT(Announcements(), ElementsAre("finding"));
  EXPECT_THAT(reader().Run(run).totals().confirmed(), ElementsAre(OpenFindings().at(0).id()));
  AskForWork(agent(2));
  EXPECT_EQ(agent(2).Last().task().spec().gemm().m(), 1) << "the rerun did not come first";
  Pass(1h);
  EXPECT_EQ(Status(run), "fail");
  EXPECT_THAT(Announcements(), IsEmpty());
}

TEST_F(AccountingTest, AVoteIsAnnouncedWithoutTheAbsentAndCorrectedWhenTheyCome) {
  std::vector<Agent> absent = {Join("d"), Join("e"), Join("f")};
  for (const Agent& it : absent) Leave(it);
  Pass(1min);
  const int64_t run = Submit();
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3; ++i) WorkOff(agent(i), Answers(i == 2 ? "B" : "A"));
  }
  for (int i = 0; i < 3; ++i) Leave(agent(i));
  Pass(1min);
  EXPECT_EQ(reader().Run(run).state(), v1::RUN_STATE_RUNNING);
  EXPECT_THAT(OpenFindings().at(0).devices(), ElementsAre("c"));
  for (Agent& it : absent) {
    Connect(it);
    WorkOff(it, Answers("B"));
  }
  Pass(1h);
  ASSERT_EQ(OpenFindings().size(), 1);
  EXPECT_THAT(OpenFindings()[0].devices(), ElementsAre("a", "b"));
}

TEST_F(AccountingTest, AOnceAgentIsKeptWhileItMayBeNeeded) {
  const Agent batch = JoinOnce("batch");
  Submit();
  WorkOff(batch);
  EXPECT_TRUE(batch.Last().idle().may_follow_up());
  WorkOffAll();
  Pass(1s);
  EXPECT_TRUE(batch.Last().has_idle() && !batch.Last().idle().may_follow_up());

  Submit();
  WorkOff(batch);
  Tick(29);
  EXPECT_TRUE(batch.Last().idle().may_follow_up());
  Tick(1);
  EXPECT_FALSE(batch.Last().idle().may_follow_up()) << "it waits for a slow peer without end";
}

TEST_F(AccountingTest, ARefusedJobLeavesNothingBehindAndSpoilsNoOther) {
  const int64_t run = Submit();
  const std::vector<v1::Lease> leases = {AskForWork(agent(0)), AskForWork(agent(1))};
  Do([&](Farm& farm) {
    farm.Receive(agent(0).stream, ResultMessage(leases[0], Answers("A")));
    EXPECT_TRUE(farm.Try([&] {
      farm.Receive(agent(1).stream, ResultMessage(leases[1], Answers("A")));
      farm.Cancel(run);
      throw std::out_of_range("a bug");
    }));
  });
  EXPECT_TRUE(agent(0).Last().has_receipt());
  EXPECT_FALSE(agent(1).Last().has_receipt());
  EXPECT_EQ(Report(run).coverage().ran(), 1);
  WorkOffAll();
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(AccountingTest, ARunThatCannotBeJudgedEndsAloneAndIsNoPass) {
  const int64_t damaged = SubmitFor({"a", "b"});
  WorkOff(agent(0));
  Database(DatabaseFile(), Database::Mode::kWriter).Execute("UPDATE results SET outcome = x'ff'");
  const int64_t sound = Submit();
  WorkOffAll();
  EXPECT_FALSE(agent(0).stream->is_closed);
  EXPECT_EQ(Status(sound), "pass");
  EXPECT_EQ(Status(damaged), "incomplete");
  EXPECT_THAT(Report(damaged).coverage().shortfalls(), ElementsAre(HasSubstr("could not judge")));
}

}  // namespace
}  // namespace reprofarm
