// The protocol and the scheduler.
#include "tests/coordinator/farm_fixture.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(FarmTest, EachDeviceGetsEveryCaseAndVariation) {
  const Agent a = Join("a");
  const Agent b = Join("b");
  const int64_t run = Submit(SuiteOf(3, 2));
  EXPECT_EQ(WorkOff(a), 6);
  EXPECT_EQ(Status(run), "running");
  EXPECT_EQ(WorkOff(b), 6);
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(FarmTest, ACpuGetsNoTaskInAnArithmeticThatOnlyGpusHave) {
  v1::Hello hello = HelloOf("cpu");
  hello.mutable_environment()->set_architecture("x86_64-avx2");
  const Agent cpu = Join(hello);
  const Agent a = Join("a");
  const Agent b = Join("b");
  v1::Suite suite = SuiteOf(2);
  suite.mutable_cases(1)->mutable_spec()->set_arithmetic("vendor-bf16");
  const int64_t run = Submit(suite);
  EXPECT_EQ(WorkOff(cpu), 1);
  EXPECT_EQ(WorkOff(a) + WorkOff(b), 4);
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(FarmTest, ATranscriptThatDoesNotGiveItsDigestIsDroppedAndTheDigestKept) {
  const Agent a = Join("a");
  const int64_t run = Submit(ModelSuiteOf("layercast", /*prompts=*/1, /*batches=*/2));
  for (const char* letter : {"A", "B"}) {
    v1::Outcome outcome = Answers(letter);
    v1::Continuation& continuation = *outcome.mutable_transcript()->add_continuations();
    continuation.add_tokens(1);
    continuation.add_fingerprints(2);
    Deliver(a, AskForWork(a), outcome);
  }
  const v1::Report report = Report(run);
  EXPECT_EQ(report.coverage().ran(), 1);
  ASSERT_EQ(report.drift_size(), 1);
  EXPECT_THAT(report.drift(0).why_no_detail(), HasSubstr("without its tokens"));
}

TEST_F(FarmTest, ARepeatedSubmissionMakesOneRun) {
  EXPECT_EQ(Submit(SuiteOf(1), "key"), Submit(SuiteOf(1), "key"));
}

TEST_F(FarmTest, AResendIsAcknowledgedAndCountsOnce) {
  const Agent a = Join("a");
  const int64_t run = Submit();
  const v1::Lease lease = AskForWork(a);
  EXPECT_EQ(Deliver(a, lease), "");
  EXPECT_EQ(Deliver(a, lease, Answers("B")), "");
  EXPECT_EQ(Report(run).coverage().executions(), 1);
  EXPECT_EQ(Report(run).findings_size(), 0);
}

TEST_F(FarmTest, ADeviceReportsOnlyOnItsOwnLeases) {
  const Agent a = Join("a");
  const Agent b = Join("b");
  const int64_t run = Submit();
  const v1::Lease lease = AskForWork(a);
  std::vector<v1::Lease> forged(2, lease);
  forged[0].set_attempt(2);
  forged[1].set_run_key("another farm's");
  EXPECT_THAT(Deliver(b, lease), HasSubstr("never granted"));
  for (const v1::Lease& other : forged) EXPECT_THAT(Deliver(a, other), HasSubstr("never granted"));
  EXPECT_EQ(Report(run).coverage().executions(), 0);
}

TEST_F(FarmTest, NothingIsAcknowledgedOrKeptFromACommitThatFails) {
  Agent a = Join("a");
  const int64_t run = Submit();
  const v1::Lease lease = AskForWork(a);
  const auto fail_after_result = [&](Farm& farm) {
    farm.Receive(a.stream, ResultMessage(lease, Answers("A")));
    throw DatabaseFailure("disk full");
  };
  EXPECT_THAT(MessageOf(ErrorKind::kUnavailable, [&] { Do(fail_after_result); }),
              HasSubstr("disk full"));
  EXPECT_FALSE(a.Last().has_receipt());
  EXPECT_TRUE(a.stream->is_closed);
  EXPECT_EQ(Report(run).coverage().executions(), 0);
  Connect(a);
  EXPECT_EQ(Deliver(a, lease), "");
  EXPECT_EQ(Report(run).coverage().executions(), 1);
}

TEST_F(FarmTest, ASilentAgentLosesItsLeaseAndGetsTheTaskAgain) {
  Agent a = Join("a");
  Submit();
  const v1::Lease first = AskForWork(a);
  Tick(30);
  EXPECT_FALSE(a.stream->is_closed);
  Tick(5);
  EXPECT_TRUE(a.stream->is_closed);
  Connect(a);
  const v1::Lease second = AskForWork(a);
  EXPECT_EQ(second.task(), first.task());
  EXPECT_EQ(second.attempt(), 2);
}

TEST_F(FarmTest, ARunAndItsLeasesOutliveARestart) {
  Agent a = Join("a");
  const Agent b = Join("b");
  const int64_t run = Submit();
  WorkOff(b);
  const v1::Lease lease = AskForWork(a);
  Restart();
  Connect(a);
  EXPECT_EQ(Deliver(a, lease), "");
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(FarmTest, AnAbsentDeviceIsAwaitedUntilTheDeadlineAndExpiresFromLaterRosters) {
  Agent a = Join("a");
  Agent b = Join("b");
  Leave(Join("c"));
  const int64_t run = Submit();
  WorkOff(a);
  WorkOff(b);
  Pass(59min);
  EXPECT_EQ(Report(run).run().waiting_for(), "c to connect");
  Pass(1min);
  EXPECT_EQ(Status(run), "incomplete");

  Pass(std::chrono::days(7));
  Connect(a);
  Connect(b);
  EXPECT_THAT(Report(Submit()).coverage().roster(), ElementsAre("a", "b"));
}

TEST_F(FarmTest, ALateResultCanFailARunButNotPassIt) {
  std::vector<Agent> agents = {Join("a"), Join("b"), Join("c")};
  const int64_t run = Submit();
  const std::vector<v1::Lease> leases = {AskForWork(agents[0]), AskForWork(agents[1]),
                                         AskForWork(agents[2])};
  Pass(1h);
  for (size_t i = 0; i < agents.size(); ++i) {
    EXPECT_EQ(Status(run), "incomplete");
    Connect(agents[i]);
    Deliver(agents[i], leases[i], Answers(i < 2 ? "A" : "B"));
  }
  EXPECT_EQ(Status(run), "fail");
}

TEST_F(FarmTest, OneWitnessWaitsBrieflyForASecond) {
  const Agent a = Join("a");
  const int64_t alone = Submit();
  WorkOff(a);
  Pass(16s);
  EXPECT_EQ(Status(alone), "incomplete");

  const int64_t joined = Submit();
  Deliver(a, a.Last().task().lease());
  EXPECT_EQ(Status(joined), "running");
  EXPECT_EQ(WorkOff(Join("b")), 1);
  EXPECT_EQ(Status(joined), "pass");
}

TEST_F(FarmTest, OthersJoinOnlyWhileTheRunIsShortOrOpen) {
  v1::Suite suite = SuiteOf(1);
  suite.mutable_require()->set_devices(3);
  const Agent slow = Join("slow");
  const int64_t run = Submit(suite);
  for (const char* name : {"a", "b", "c"}) EXPECT_EQ(WorkOff(Join(name)), 1);
  EXPECT_EQ(WorkOff(Join("late")), 0);
  WorkOff(slow);
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(FarmTest, OpenForAdmitsOnlyTheSelectedAndKeepsTheRunOpen) {
  v1::Suite suite = SuiteOf(1);
  suite.set_open_for_ms(Duration(10min).count());
  (*suite.mutable_select())["pool"] = "x";
  const int64_t run = Submit(suite);
  for (const char* name : {"a", "b", "c"}) {
    v1::Hello hello = HelloOf(name);
    (*hello.mutable_labels())["pool"] = "x";
    EXPECT_EQ(WorkOff(Join(hello)), 1);
  }
  EXPECT_EQ(WorkOff(Join("unlabelled")), 0);
  EXPECT_EQ(Status(run), "running");
  Pass(10min);
  EXPECT_EQ(Status(run), "pass");
}

TEST_F(FarmTest, AOnceAgentCountsOnlyWhileItIsThere) {
  v1::Hello hello = HelloOf("batch");
  hello.set_once(true);
  const std::vector<Agent> agents = {Join("a"), Join("b"), Join(hello)};
  const int64_t run = Submit();
  WorkOff(agents[0]);
  WorkOff(agents[1]);
  Leave(agents[2]);
  EXPECT_EQ(Status(run), "running");
  Pass(31s);
  EXPECT_EQ(Status(run), "pass");
  EXPECT_THAT(Report(Submit()).coverage().roster(), ElementsAre("a", "b"));
}

TEST_F(FarmTest, ACaseAboveTheCostCapIsNotExpected) {
  v1::Hello hello = HelloOf("scalar");
  hello.set_cost_cap(1500);
  const std::vector<Agent> agents = {Join("a"), Join("b"), Join(hello)};
  const int64_t run = Submit(SuiteOf(2));
  EXPECT_EQ(WorkOff(agents[0]) + WorkOff(agents[1]) + WorkOff(agents[2]), 2 + 2 + 1);
  EXPECT_EQ(Status(run), "pass");
  EXPECT_EQ(Report(run).coverage().not_expected(0).device(), "scalar");
}

TEST_F(FarmTest, ATaskThatKeepsFailingIsGivenUpAndASkipIsNotRetried) {
  const std::vector<Agent> agents = {Join("a"), Join("b"), Join("c")};
  const int64_t run = Submit();
  EXPECT_EQ(WorkOff(agents[0], Trouble(v1::PROBLEM_KIND_FAILED)), kMaxFailures);
  EXPECT_EQ(WorkOff(agents[1], v1::Outcome()), kMaxFailures);
  EXPECT_EQ(WorkOff(agents[2], Trouble(v1::PROBLEM_KIND_SKIPPED)), 1);
  Pass(16s);
  EXPECT_EQ(Status(run), "incomplete");
}

TEST_F(FarmTest, CancellingRevokesTheTaskInHand) {
  const Agent a = Join("a");
  const int64_t run = Submit(SuiteOf(2));
  v1::AgentMessage heartbeat;
  *heartbeat.mutable_heartbeat()->mutable_lease() = AskForWork(a);
  Tell(a, heartbeat);
  EXPECT_FALSE(a.Last().has_revoked());
  Do([&](Farm& farm) { farm.Cancel(run); });
  Tell(a, heartbeat);
  EXPECT_TRUE(a.Last().has_revoked());
  EXPECT_EQ(WorkOff(a), 0);
  EXPECT_EQ(Status(run), "cancelled");
}

TEST_F(FarmTest, ADeviceHasOneHolderAndEnrollingAgainVoidsTheOldSecret) {
  Agent first = Join("a");
  Agent clone = first;
  clone.hello.set_instance("another process");
  EXPECT_THAT(MessageOf(ErrorKind::kInUse, [&] { Connect(clone); }),
              HasSubstr("holds this device"));
  EXPECT_THAT(MessageOf(ErrorKind::kInUse, [&] { Join("a"); }), HasSubstr("holds this device"));
  Leave(first);
  EXPECT_THAT(MessageOf(ErrorKind::kInUse, [&] { Join("a"); }), HasSubstr("to come back"));
  Pass(15s);
  Leave(Join("a"));
  EXPECT_THAT(MessageOf(ErrorKind::kDenied, [&] { Connect(first); }),
              HasSubstr("secret is unknown"));
}

TEST_F(FarmTest, RerunsAndProbesOutliveARestartAndAreNotAwaitedForLong) {
  std::vector<Agent> agents = {Join("a"), Join("b"), Join("c")};
  const int64_t run = Submit();
  for (const Agent& agent : agents)
    Deliver(agent, AskForWork(agent), Answers(&agent == &agents[2] ? "B" : "A"));
  Restart();
  Pass(1s);
  Connect(agents[0]);
  Deliver(agents[0], AskForWork(agents[0]));
  AskForWork(agents[0]);
  EXPECT_TRUE(agents[0].Last().task().probe().has_trace());
  Leave(agents[0]);
  Pass(31s);
  EXPECT_EQ(RulingOf(Report(run)), "fail device_fault(c)");
  EXPECT_EQ(Report(run).findings(0).explanation().state(), v1::EXPLANATION_STATE_GIVEN_UP);
}

TEST_F(FarmTest, AFindingClosesOnlyWhenAChangedEnvironmentAgreesAgain) {
  const std::vector<Agent> agents = {Join("a"), Join("b"), Join("c")};
  const auto night = [&](std::string_view answer_of_c, const std::string& driver) {
    Submit();
    for (const Agent& agent : agents) {
      const v1::Outcome outcome = Answers(&agent == &agents[2] ? answer_of_c : "A");
      v1::AgentMessage message = ResultMessage(AskForWork(agent), outcome);
      (*message.mutable_result()->mutable_environment()->mutable_settings())["driver"] = driver;
      Tell(agent, message);
    }
    Do([](Farm& farm) { farm.Cancel(farm.store().runs().Runs("", {.limit = 1}).front().id()); });
    return reader().Ask([](Store& store) { return store.findings().Findings(0); }).size();
  };
  EXPECT_EQ(night("B", "580"), 1);
  EXPECT_EQ(night("A", "580"), 1);
  EXPECT_EQ(night("A", "590"), 0);

  v1::CompareRequest request;
  request.set_first_run(2);
  request.set_second_run(3);
  const v1::Comparison comparison = reader().Compare(request);
  ASSERT_EQ(comparison.changes_size(), 1);
  EXPECT_EQ(Cat(comparison.changes(0).before(), ' ', comparison.changes(0).after()), "580 590");
  EXPECT_EQ(comparison.verdict(), v1::VERDICT_PASS);
}

TEST_F(FarmTest, AClockThatJumpsEndsNoLease) {
  const Agent a = Join("a");
  for (const Duration jump : {Duration(24h), Duration(-48h), Duration(24h)}) Pass(jump);
  EXPECT_FALSE(a.stream->is_closed);
}

TEST_F(FarmTest, AResultOnAnExpiredLeaseCountsForItsTaskOnce) {
  Agent a = Join("a");
  const int64_t run = Submit();
  const v1::Lease expired = AskForWork(a);
  Tick(35);
  Connect(a);
  const v1::Lease fresh = AskForWork(a);
  for (const v1::Lease& lease : {expired, fresh, expired}) EXPECT_EQ(Deliver(a, lease), "");
  EXPECT_EQ(Report(run).run().tasks_done(), 1);
  EXPECT_EQ(Report(run).coverage().executions(), 1);
  EXPECT_NE(Status(run), "pass") << "one device was taken for two witnesses";
}

TEST_F(FarmTest, ASecretOpensOnlyItsOwnDevice) {
  Agent a = Join("a");
  const Agent b = Join("b");
  Leave(b);
  a.hello = b.hello;
  EXPECT_THAT(MessageOf(ErrorKind::kDenied, [&] { Connect(a); }), HasSubstr("another device's"));
}

TEST_F(FarmTest, AnAgentOfALaterProtocolIsToldWhatToUpgrade) {
  v1::Hello hello = HelloOf("a");
  hello.set_protocol(kProtocol + 1);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Join(hello); }),
              HasSubstr("upgrade the coordinator first"));
}

TEST_F(FarmTest, APreemptionUsesUpNoTryAndBlamesNobody) {
  std::vector<Agent> agents = {Join("a"), Join("b")};
  const int64_t run = Submit();
  for (int i = 0; i < 20; ++i) {
    AskForWork(agents[0]);
    Leave(agents[0]);
    Connect(agents[0]);
  }
  for (int i = 0; i < kMaxFailures; ++i)
    Deliver(agents[0], AskForWork(agents[0]), Trouble(v1::PROBLEM_KIND_INTERRUPTED));
  EXPECT_EQ(WorkOff(agents[0]) + WorkOff(agents[1]), 2);
  EXPECT_EQ(RulingOf(Report(run)), "pass");
}

TEST_F(FarmTest, ATaskWhoseWorkerIsAlwaysKilledIsGivenUpWithNoBlame) {
  const std::vector<Agent> agents = {Join("a"), Join("b"), Join("c")};
  const int64_t run = Submit();
  EXPECT_EQ(WorkOff(agents[0], Trouble(v1::PROBLEM_KIND_INTERRUPTED)), kMaxInterruptions);
  WorkOff(agents[1]);
  WorkOff(agents[2]);
  EXPECT_EQ(RulingOf(Report(run)), "incomplete");
}

TEST_F(FarmTest, AShortRunGoesBetweenTheSlicesOfASoak) {
  const std::vector<Agent> agents = {Join("a"), Join("b")};
  v1::Suite suite = SuiteOf(1);
  suite.mutable_cases(0)->set_soak_ms(Duration(5min).count());
  const int64_t soak = Submit(suite);
  const std::vector<v1::Lease> slices = {AskForWork(agents[0]), AskForWork(agents[1])};
  EXPECT_EQ(Duration(agents[0].Last().task().soak_ms()), 100s);
  const int64_t quick = Submit();
  for (size_t i = 0; i < agents.size(); ++i) {
    Deliver(agents[i], slices[i]);
    Deliver(agents[i], AskForWork(agents[i]));
  }
  EXPECT_EQ(Status(quick), "pass");
  EXPECT_EQ(Report(soak).coverage().ran(), 0);
  EXPECT_EQ(WorkOff(agents[0]) + WorkOff(agents[1]), 2 + 2);
  EXPECT_EQ(Status(soak), "pass");
}

TEST_F(FarmTest, TheRunsInProgressAreLimited) {
  v1::Suite suite = SuiteOf(1);
  suite.mutable_require()->set_devices(2);
  for (int64_t i = 0; i < kMaxOpenRuns; ++i) Submit(suite);
  EXPECT_THAT(MessageOf(ErrorKind::kBadInput, [&] { Submit(); }), HasSubstr("reprofarm cancel"));
}

TEST_F(FarmTest, ATakenNameGetsANumber) {
  Join("a");
  v1::Hello hello = HelloOf("b");
  hello.set_name("a");
  EXPECT_EQ(Join(hello).Last().welcome().name(), "a-2");
}

}  // namespace
}  // namespace reprofarm
