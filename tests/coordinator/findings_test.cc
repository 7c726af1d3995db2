// Tests what decides who is wrong, witnesses, slowness, and findings over several runs.
#include "coordinator/findings/suspects.h"
#include "tests/coordinator/scene.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Scene TwoAgainstOne() { return Scene().Say("a1", "B").Say("a2", "B").Say("a3", "A"); }

TEST(TruthTest, RecomputationOutranksTheBaselineAndThatThePeers) {
  EXPECT_EQ(TwoAgainstOne().Ruling(), "fail device_fault(a3)");
  EXPECT_EQ(TwoAgainstOne().Approve('A').Ruling(), "fail device_fault(a1,a2)");
  EXPECT_EQ(TwoAgainstOne().Refute('B').Ruling(), "fail device_fault(a1,a2)");
  EXPECT_EQ(TwoAgainstOne().Approve('B').Refute('B').Ruling(),
            "fail device_fault(a1,a2) regression()");
}

TEST(TruthTest, TheScalarReferenceIsAWitnessLikeAnyOther) {
  Scene scene;
  scene.Say("a1", "A").Say("s1", "B").Last().architecture = "x86_64-scalar";
  EXPECT_EQ(scene.Ruling(), "fail architecture_divergence()");
  EXPECT_EQ(scene.Refute('B').Ruling(), "fail architecture_divergence(s1)");
}

TEST(BaselineTest, IsASecondWitnessAndBlamesNobodyWhenAllMove) {
  EXPECT_EQ(Scene().Say("a1", "A").Approve('A').Ruling(), "pass");
  EXPECT_EQ(Scene().Say("a1", "B").Say("b1", "B").Approve('A').Ruling(), "fail regression()");
  EXPECT_EQ(Scene().Say("a1", "B").Approve('A').Ruling(), "fail regression()");
}

TEST(BaselineTest, OnlyADigestWithTwoOtherWitnessesCanBeApproved) {
  const auto approvable = [](const Scene& scene) { return scene.Report().cases(0).approvable(); };
  EXPECT_EQ(approvable(Scene().Say("a1", "A").Approve('A')), "");
  EXPECT_EQ(approvable(Scene().Say("a1", "A").Say("a2", "B")), "");
  EXPECT_EQ(approvable(Scene().Know('A').Say("a1", "B").Say("a2", "B")), "");
  EXPECT_EQ(approvable(Scene().Know('A').Say("a1", "A")), DigestOf('A'));
  EXPECT_EQ(approvable(Scene().Say("a1", "B").Say("a2", "B").Approve('A')), DigestOf('B'));
}

TEST(BaselineTest, CanBeRequired) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "A").evidence().suite.mutable_require()->set_baseline(true);
  EXPECT_EQ(scene.Ruling(), "incomplete");
  EXPECT_EQ(scene.Approve('A').Ruling(), "pass");
}

TEST(WitnessTest, SlicesOfOneCardAreOneWitnessAndOneVote) {
  Scene scene;
  for (const char* slice : {"a1", "a2", "a3"}) scene.Say(slice, "B").Last().card = "card";
  EXPECT_EQ(scene.Ruling(), "incomplete");
  EXPECT_EQ(scene.Say("a4", "A").Ruling(), "fail device_fault()");
  EXPECT_EQ(scene.Say("a5", "A").Ruling(), "fail device_fault(a1,a2,a3)");
}

TEST(WitnessTest, AQuarantinedCardIsJudgedButGivesNoVote) {
  Scene scene;
  scene.Say("a1", "B").Last().state = v1::DEVICE_STATE_QUARANTINED;
  EXPECT_EQ(Scene(scene).Know('B').Ruling(), "pass");
  EXPECT_EQ(Scene(scene).Say("a2", "B").Ruling(), "incomplete");
  EXPECT_EQ(Scene(scene).Say("a2", "B").Say("a3", "A").Ruling(), "fail device_fault()");
  EXPECT_EQ(Scene(scene).Say("a2", "A").Ruling(), "fail device_fault()");
  EXPECT_EQ(Scene(scene).Say("a2", "A").Say("a3", "A").Ruling(), "fail device_fault(a1)");
}

TEST(WitnessTest, AFindingThatFailsNothingLeavesNoDissenterAsAWitness) {
  Scene scene;
  scene.evidence().suite.add_fail_on(v1::FINDING_KIND_ARCHITECTURE_DIVERGENCE);
  EXPECT_EQ(scene.Say("a1", "A").Say("a2", "B").Ruling(), "incomplete device_fault()");
  EXPECT_EQ(scene.Say("a3", "A").Ruling(), "pass device_fault(a2)");
  scene.evidence().suite.mutable_require()->set_devices(3);
  EXPECT_EQ(scene.Ruling(), "incomplete device_fault(a2)");
}

TEST(ConfirmationTest, ACleanRerunErasesNothingAndIsCounted) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "A").Say("a3", "B");
  scene.Last().cases[0].attempts.push_back({.outcome = Answers("AAAA"), .is_rerun = true});
  ASSERT_EQ(scene.Ruling(), "fail unstable(a3)");
  const v1::Recurrence recurrence = scene.Report().findings(0).recurrences(0);
  EXPECT_EQ(std::pair(recurrence.wrong(), recurrence.executions()), std::pair(1L, 5L));
}

TEST(ConfirmationTest, AFailedSelfCheckNeedsNoPeer) {
  v1::Outcome outcome = Answers("A");
  outcome.mutable_self_checks()->set_launches(1'000'000);
  EXPECT_EQ(Scene().Know('A').Add("a1", {outcome}).Ruling(), "pass");
  outcome.mutable_self_checks()->set_failures(1);
  EXPECT_EQ(Scene().Know('A').Add("a1", {outcome}).Ruling(), "fail unstable(a1)");
}

class FindingHistoryTest : public testing::Test {
 protected:
  // Returns the finding of a night on which these cards are wrong, after one on which a9 was.
  static v1::Finding Night(const std::vector<std::string>& wrong, int64_t waived_until) {
    Scene first;
    first.Know('A').Say("a1", "A").Say("a9", "B").evidence().run = 1;
    first.evidence().now.set_seconds(100);
    v1::Finding earlier = first.Report().findings(0);
    earlier.mutable_waiver()->mutable_until()->set_seconds(waived_until);
    BindWaiver(earlier, *earlier.mutable_waiver());

    Scene second;
    second.Know('A').Say("a1", "A").evidence().run = 2;
    for (const std::string& name : wrong) second.Say(name, "C");
    second.evidence().known_findings = {earlier};
    second.evidence().now.set_seconds(200);
    return second.Report().findings(0);
  }
};

TEST_F(FindingHistoryTest, ACauseKeepsItsFindingFromNightToNight) {
  const v1::Finding again = Night({"a9"}, 0);
  EXPECT_EQ(again.id(), "1-1");
  EXPECT_EQ(std::pair(again.first_seen().seconds(), again.last_seen().seconds()),
            std::pair(100L, 200L));
  EXPECT_THAT(again.next_step(), HasSubstr("device quarantine a9 --reason 'finding 1-1'"));
  EXPECT_THAT(again.next_step(), testing::Not(HasSubstr("bundle")));
  EXPECT_EQ(Night({"a8"}, 0).id(), "2-1");
}

TEST_F(FindingHistoryTest, AWaiverEndsAtItsDateAndCoversNoOtherCard) {
  EXPECT_FALSE(Night({"a9"}, 201).fails());
  EXPECT_TRUE(Night({"a9"}, 200).fails());
  EXPECT_TRUE(Night({"a8"}, 201).fails());
  EXPECT_TRUE(Night({"a8", "a9"}, 201).fails());
}

class SlownessTest : public testing::Test {
 protected:
  SlownessTest() { scene_.Know('A').evidence().environments[0].set_model("H100"); }

  v1::Outcome& Time(const std::string& name, double microseconds) {
    v1::Outcome outcome = Answers("A");
    outcome.mutable_timing()->set_least_microseconds(microseconds);
    scene_.Add(name, {outcome}).Last().architecture = "sm_90";
    return scene_.Last().cases[0].attempts[0].outcome;
  }
  Scene& scene() { return scene_; }

 private:
  Scene scene_;
};

TEST_F(SlownessTest, IsAWarningUnlessTheSuiteGatesOnIt) {
  Time("a1", 1000);
  Time("a2", 1400);
  EXPECT_EQ(scene().Ruling(), "pass");
  Time("a3", 2000);
  Time("a4", 2000);
  EXPECT_EQ(scene().Ruling(), "pass slow_device(a3) slow_device(a4)");
  scene().evidence().suite.add_fail_on(v1::FINDING_KIND_SLOW_DEVICE);
  EXPECT_EQ(scene().Report().verdict(), v1::VERDICT_FAIL);
}

TEST_F(SlownessTest, MarkedTimingsAndOtherLimitsRaiseNothing) {
  Time("a1", 1000);
  Time("a2", 5000).mutable_timing()->add_marks("throttled");
  Time("a3", 5000).mutable_conditions()->set_power_limit_watts(300);
  Time("a4", 5000);
  scene().Last().cases[0].attempts[0].environment = 1;
  scene().evidence().environments[1].set_model("H100 PCIe");
  EXPECT_EQ(scene().Ruling(), "pass");
  EXPECT_THAT(scene().Report().cases(0).cells(0).timing().marks(), ElementsAre("throttled"));
}

TEST_F(SlownessTest, ALoneDeviceIsComparedWithItsOwnPast) {
  Time("a1", 2000);
  scene().Last().cases[0].past_microseconds = 1900;
  EXPECT_EQ(scene().Ruling(), "pass");
  scene().Last().cases[0].past_microseconds = 1000;
  EXPECT_EQ(scene().Ruling(), "pass slow_device(a1)");
}

}  // namespace
}  // namespace reprofarm
