// What holds from one run to the next: `within`, schedules, announcements and retention.
#include "coordinator/history/baselines.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/history/overview.h"
#include "coordinator/history/run_summaries.h"
#include "tests/coordinator/nights_fixture.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class WithinTest : public NightsTest {
 protected:
  WithinTest() { suite().mutable_require()->set_within_ms(Duration(60h).count()); }
};

TEST_F(WithinTest, ARecentResultStandsInForABusyDeviceUntilItIsTooOld) {
  EXPECT_EQ(Ruling("AAA"), "pass");
  const v1::Report second = Night("AA-");
  EXPECT_EQ(RulingOf(second), "pass");
  EXPECT_EQ(second.coverage().ran(), 2);
  EXPECT_EQ(second.coverage().carried_over(), 1);
  EXPECT_EQ(Ruling("AA-"), "pass");
  EXPECT_EQ(Ruling("AA-"), "incomplete") << "a result that was carried over was carried again";
}

TEST_F(WithinTest, ANightWithNoFreshResultNeverPasses) {
  Night("AAA");
  EXPECT_EQ(Ruling("---"), "incomplete");
}

TEST_F(WithinTest, AResultFromAnotherEnvironmentDoesNotStandIn) {
  Night("AAA");
  UpgradeDriver(2);
  EXPECT_EQ(Ruling("AA-"), "incomplete");
}

TEST_F(WithinTest, AResultOfFewerRepeatsDoesNotStandIn) {
  Night("AAA");
  suite().mutable_cases(0)->set_repeats(2);
  EXPECT_EQ(Night("AA-").coverage().carried_over(), 0);
}

TEST_F(WithinTest, AGoodResultFromBeforeAFaultOrACrashDoesNotStandIn) {
  for (const char* bad_night : {"AAB", "AA!"}) {
    Night("AAA");
    Night(bad_night);
    const v1::Report report = Night("AA-");
    EXPECT_EQ(report.coverage().carried_over(), 0) << bad_night;
    EXPECT_NE(report.verdict(), v1::VERDICT_PASS) << bad_night;
  }
}

TEST_F(WithinTest, ACarriedResultThatDiffersFromTonightsIsNoPass) {
  Night("AAA");
  EXPECT_NE(Night("BB-").verdict(), v1::VERDICT_PASS);
}

TEST_F(WithinTest, NothingStandsInForADeviceWithAnOpenFinding) {
  Night("AA~");
  Night("AAA");
  EXPECT_EQ(Ruling("AA-"), "incomplete");
}

TEST_F(WithinTest, NothingStandsInForADeviceThatLeftInMidTaskOrFailedAnotherCase) {
  suite() = SuiteOf(2);
  suite().mutable_require()->set_within_ms(Duration(60h).count());
  for (const bool crashes : {false, true}) {
    Night("AAA");
    const int64_t run = Submit(suite());
    WorkOff(agent(0));
    WorkOff(agent(1));
    const v1::Lease lease = AskForWork(agent(2));
    if (crashes) {
      Deliver(agent(2), lease, Trouble(v1::PROBLEM_KIND_FAILED));
      Deliver(agent(2), AskForWork(agent(2)));
    }
    Leave(agent(2));
    Pass(2h);
    EXPECT_EQ(Status(run), "incomplete") << crashes;
  }
}

TEST_F(NightsTest, EachNewFindingRecoveryAndIncompleteNightIsAnnouncedOnce) {
  Night("AAA");
  EXPECT_THAT(Announcements(), IsEmpty());
  Night("AAB");
  Night("AAB");
  EXPECT_THAT(Announcements(), ElementsAre("finding"));
  UpgradeDriver(2);
  Night("AAA");
  Night("AAA");
  EXPECT_THAT(Announcements(), ElementsAre("recovery"));
  Night("AA-");
  Restart();
  Night("AA-");
  EXPECT_THAT(Announcements(), ElementsAre("incomplete", "incomplete"));
}

TEST_F(NightsTest, AnOpenFindingThatComesBackIsAnnouncedAsAFailure) {
  for (const char* answers : {"AAB", "AAA", "AAB"}) Night(answers);
  EXPECT_THAT(Announcements(), ElementsAre("finding", "recovery", "failure"));
}

TEST_F(NightsTest, AMissedNightMakesTheSuiteOverdueAndTheFleetUnproven) {
  Night("AAA");
  Pass(2h);
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_PASS);
  Pass(1h);
  Pass(1h);
  EXPECT_TRUE(Overview().suites(0).is_overdue());
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_INCOMPLETE);
  EXPECT_THAT(Announcements(), ElementsAre("overdue"));
  Night("AAA");
  EXPECT_THAT(Announcements(), ElementsAre("recovery"));
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_PASS);
}

TEST_F(NightsTest, APassOnSomeDevicesDoesNotStandForTheSuite) {
  Night("AA-");
  v1::SubmitRunRequest request;
  *request.mutable_suite() = suite();
  request.set_submission_key("some");
  request.set_timeout_ms(1000);
  for (const char* name : {"a", "b"}) request.add_only(name);
  Do([&](Farm& farm) { farm.Submit(request); });
  WorkOff(agent(0));
  WorkOff(agent(1));
  EXPECT_EQ(Status(2), "pass");
  EXPECT_EQ(Overview().suites(0).latest().id(), 1);
  EXPECT_EQ(Overview().verdict(), v1::VERDICT_INCOMPLETE);
}

TEST_F(NightsTest, AFindingKnowsWhatChangedWhenItFirstShowed) {
  Night("AAA");
  UpgradeDriver(2);
  const v1::Finding finding = Night("AAB").findings(0);
  const auto changes =
      reader().Ask([&](Store& store) { return ChangesAtFirstSight(store, finding); });
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(Cat(changes[0].setting(), ' ', changes[0].after(), ' ', changes[0].devices(0)),
            "driver 590 c");
}

TEST_F(NightsTest, RetentionPrunesOldResultsAndKeepsReportsBaselinesAndEvidence) {
  const v1::Report plain = Night("AAA");
  const int64_t approved = Night("AAA").run().id();
  v1::ApprovalRequest approval;
  approval.set_run(approved);
  approval.mutable_note()->set_by("a test");
  approval.mutable_note()->set_reason("it passed");
  Do([&](Farm& farm) { ApproveRun(farm.store(), approval, farm.now()); });
  const v1::Report faulty = Night("AAB");
  for (int64_t i = 0; i < kSparedRuns; ++i) Night("AAA");
  Tick(5);
  EXPECT_FALSE(reader().Run(plain.run().id()).is_pruned());
  Pass(std::chrono::days(100));
  Tick(5);

  std::vector<int64_t> pruned;
  for (const v1::RunList list = reader().Runs({}); const v1::Run& run : list.runs()) {
    if (run.is_pruned()) pruned.push_back(run.id());
  }
  EXPECT_THAT(pruned, ElementsAre(plain.run().id()));
  EXPECT_EQ(Report(plain.run().id()).cases(0).DebugString(), plain.cases(0).DebugString());
  Do([&](Farm& farm) {
    Store& store = farm.store();
    const int64_t device = store.devices().GetDevice("c").id;
    EXPECT_THAT(store.results().AttemptsOf(plain.run().id(), device), IsEmpty());
    EXPECT_FALSE(store.results().AttemptsOf(faulty.run().id(), device).empty());
    EXPECT_EQ(GetFinding(store, faulty.findings(0).id(), now()).devices(0), "c");
    EXPECT_EQ(store.baselines().Baselines().baselines_size(), 1);
    EXPECT_EQ(store.history().DeviceRuns(device, {.limit = 100}).size(), 3 + kSparedRuns);
  });
}

}  // namespace
}  // namespace reprofarm
