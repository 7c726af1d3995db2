#include "coordinator/verdict/judge.h"

#include <algorithm>
#include <random>
#include <set>

#include "tests/coordinator/scene.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(JudgeTest, APassNeedsTwoWitnesses) {
  EXPECT_EQ(Scene().Ruling(), "incomplete");
  EXPECT_EQ(Scene().Know('A').Ruling(), "incomplete");
  EXPECT_EQ(Scene().Say("a1", "AAAA").Ruling(), "incomplete");
  EXPECT_EQ(Scene().Say("a1", "A").Know('A').Ruling(), "pass");
  EXPECT_EQ(Scene().Say("a1", "A").Say("b1", "A").Ruling(), "pass");
}

TEST(JudgeTest, ADeviceIsAWitnessOnlyWithEveryVariation) {
  EXPECT_EQ(Scene(2).Add("a1", {Answers("A"), Answers("A")}).Say("a2", "A").Ruling(), "incomplete");
}

TEST(JudgeTest, AMissingDeviceIsIncompleteUnlessAllowed) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "A").Say("a3", "A").Add("a4", {});
  EXPECT_EQ(scene.Ruling(), "incomplete");
  EXPECT_EQ(scene.Report().coverage().missing(0).device(), "a4");
  scene.evidence().suite.mutable_require()->set_allow_missing(0.24);
  EXPECT_EQ(scene.Ruling(), "incomplete");
  scene.evidence().suite.mutable_require()->set_allow_missing(0.25);
  EXPECT_EQ(scene.Ruling(), "pass");
}

TEST(JudgeTest, RequirementsCountOnlyDevicesThatFinished) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "A").Add("b1", {Trouble(v1::PROBLEM_KIND_SKIPPED)});
  v1::Requirements& require = *scene.evidence().suite.mutable_require();
  require.set_allow_missing(1);
  EXPECT_EQ(scene.Ruling(), "pass");
  require.set_devices(3);
  require.add_architectures("b");
  EXPECT_THAT(scene.Report().coverage().shortfalls(),
              ElementsAre(HasSubstr("requires 3 devices, and 2"), HasSubstr("requires b")));
  EXPECT_EQ(scene.Ruling(), "incomplete");
}

TEST(JudgeTest, OnlyAFinishedRunWithNothingUntestedPasses) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "A");
  for (const v1::RunState state : {v1::RUN_STATE_RUNNING, v1::RUN_STATE_CANCELLED}) {
    scene.evidence().state = state;
    EXPECT_EQ(scene.Ruling(), "incomplete");
  }
  scene.evidence().state = v1::RUN_STATE_FINISHED;
  scene.evidence().untested = {"a GPU"};
  EXPECT_EQ(scene.Ruling(), "incomplete");
}

TEST(JudgeTest, AFindingOutranksMissingEvidenceAndShowsEachSide) {
  Scene scene;
  scene.Say("a1", "A").Say("a2", "B").Say("a3", "A").Add("a4", {});
  ASSERT_EQ(scene.Ruling(), "fail device_fault(a2)");
  const v1::Finding finding = scene.Report().findings(0);
  ASSERT_EQ(finding.sides_size(), 2);
  EXPECT_THAT(finding.sides(0).devices(), ElementsAre("a1", "a3"));
  EXPECT_THAT(finding.sides(1).devices(), ElementsAre("a2"));
  EXPECT_EQ(finding.sides(1).digest(), DigestOf('B'));
}

TEST(JudgeTest, WhereNothingDecidesNobodyIsBlamed) {
  EXPECT_EQ(Scene().Say("a1", "A").Say("a2", "B").Ruling(), "fail device_fault()");
  EXPECT_EQ(Scene().Say("a1", "A").Say("a2", "A").Say("a3", "B").Say("b1", "B").Ruling(),
            "fail device_fault()");
}

TEST(JudgeTest, AnotherArchitectureBreaksATie) {
  EXPECT_EQ(Scene().Say("a1", "A").Say("a2", "B").Say("b1", "B").Ruling(), "fail device_fault(a1)");
}

TEST(JudgeTest, ManyCardsOfOneArchitectureDoNotOutvoteAnother) {
  Scene scene;
  for (int i = 0; i < 400; ++i) scene.Say(Cat('a', i), "A");
  EXPECT_EQ(scene.Say("b1", "B").Ruling(), "fail architecture_divergence()");
}

TEST(JudgeTest, ASplitThatFollowsTheEnvironmentIsNamedSo) {
  EXPECT_EQ(Scene().Say("a1", "A", 1).Say("a2", "A", 1).Say("a3", "B", 2).Ruling(),
            "fail environment_divergence()");
}

TEST(JudgeTest, TheKnownAnswerOutranksAnyMajority) {
  EXPECT_EQ(Scene().Know('A').Say("a1", "B").Say("a2", "B").Say("a3", "A").Ruling(),
            "fail device_fault(a1,a2)");
  EXPECT_EQ(Scene().Know('A').Say("a1", "B").Ruling(), "fail device_fault(a1)");
  EXPECT_EQ(Scene().Know('A').Say("a1", "B").Say("b1", "B").Ruling(), "fail regression(a1,b1)");
}

TEST(JudgeTest, ADeviceThatDiffersFromItselfIsBlamed) {
  EXPECT_EQ(Scene().Say("a1", "AB").Say("a2", "A").Ruling(), "fail unstable(a1)");
  EXPECT_EQ(Scene().Add("a1", {Answers("B"), Answers("A")}).Say("a2", "A").Ruling(),
            "fail unstable(a1)");
  EXPECT_EQ(Scene(2).Add("a1", {Answers("A"), Answers("B")}).Ruling(),
            "fail variation_divergence(a1)");
}

TEST(JudgeTest, DifferentInputsAreNoFaultOfTheArithmetic) {
  EXPECT_EQ(Scene().Say("a1", "A").Say("a2", "A").Add("a3", {Answers("B", 'j')}).Ruling(),
            "fail input_mismatch(a3)");
  EXPECT_EQ(Scene().Say("a1", "A").Add("a2", {Answers("B", 'j')}).Ruling(),
            "fail input_mismatch()");
  v1::Outcome changed = Answers("AB");
  changed.set_inputs_changed(true);
  EXPECT_EQ(Scene().Add("a1", {changed}).Ruling(), "fail input_mismatch(a1)");
  EXPECT_EQ(Scene().Say("a1", "A").Add("a2", {Trouble(v1::PROBLEM_KIND_STALE_MODEL)}).Ruling(),
            "fail input_mismatch(a2)");
}

TEST(JudgeTest, NanLogitsNeverAgreeAndDifferFromFiniteOnes) {
  const v1::Outcome nan = Trouble(v1::PROBLEM_KIND_NON_FINITE);
  EXPECT_EQ(Scene().Add("a1", {nan}).Add("a2", {nan}).Ruling(), "incomplete");
  EXPECT_EQ(Scene().Add("a1", {nan}).Say("b1", "A").Ruling(), "fail architecture_divergence()");
}

TEST(JudgeTest, CrashesCostCoverageUntilTheyKeepComingOnOneDevice) {
  const v1::Outcome crash = Trouble(v1::PROBLEM_KIND_FAILED);
  EXPECT_EQ(Scene().Add("a1", {crash}).Say("a2", "A").Ruling(), "incomplete");
  EXPECT_EQ(Scene().Add("a1", {crash, Answers("A")}).Say("a2", "A").Ruling(), "pass");
  EXPECT_EQ(Scene().Add("a1", {crash, crash, crash}).Say("a2", "A").Ruling(),
            "fail device_error(a1)");
  EXPECT_EQ(Scene().Add("a1", {crash, crash, crash}).Add("a2", {crash, crash, crash}).Ruling(),
            "incomplete");
}

// A is the right answer. Returns the devices that gave another.
std::set<std::string> PopulateAtRandom(Scene& scene, std::mt19937& random) {
  std::set<std::string> faulty;
  for (auto i = random() % 8; i > 0; --i) {
    const std::string name = Cat(static_cast<char>('a' + (random() % 3)), i);
    std::vector<v1::Outcome> outcomes;
    for (auto attempts = random() % 4; attempts > 0; --attempts) {
      const auto roll = random() % 16;
      const std::string letters = std::array{"B", "C", "AB", "A"}[std::min<size_t>(roll, 3)];
      outcomes.push_back(roll == 15 ? Trouble(v1::PROBLEM_KIND_FAILED) : Answers(letters));
      if (roll < 3) faulty.insert(name);
    }
    scene.Add(name, outcomes, static_cast<int64_t>(random() % 2));
  }
  return faulty;
}

TEST(JudgeTest, WithAKnownAnswerExactlyTheWrongDevicesAreBlamed) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    Scene scene(2);
    const std::set<std::string> faulty = PopulateAtRandom(scene.Know('A'), random);
    std::set<std::string> blamed;
    const v1::Report report = scene.Report();
    for (const v1::Finding& finding : report.findings())
      blamed.insert(finding.devices().begin(), finding.devices().end());
    ASSERT_EQ(blamed, faulty) << "seed " << seed;
  }
}

TEST(JudgeTest, FailsExactlyWhenTwoDigestsDifferInAnyOrderOfArrival) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    Scene scene(2);
    PopulateAtRandom(scene, random);
    const v1::Report report = scene.Report();
    std::set<Digest> digests;
    for (RosterDevice& witness : scene.evidence().witnesses) {
      for (const Attempt& attempt : witness.cases[0].attempts) {
        for (const v1::DigestCount& entry : attempt.outcome.digests())
          digests.insert(entry.digest());
      }
      std::ranges::shuffle(witness.cases[0].attempts, random);
    }
    std::ranges::shuffle(scene.evidence().witnesses, random);
    ASSERT_EQ(report.verdict() == v1::VERDICT_FAIL, digests.size() > 1) << "seed " << seed;
    ASSERT_EQ(scene.Report().SerializeAsString(), report.SerializeAsString()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace reprofarm
