// Who is blamed, and what excuses them, within one run.
#include "tests/coordinator/scene.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

Scene CommandScene() {
  Scene scene;
  v1::Case& spec = *scene.evidence().suite.mutable_cases(0)->mutable_spec() = NewCommandCase();
  spec.mutable_command()->set_name("program");
  return scene;
}

// Each device has ten tasks, of which its entry in `crashes` crash at the first try.
std::string RulingOnCrashes(const std::vector<int>& crashes) {
  constexpr int kTasks = 10;
  Scene scene(kTasks);
  for (const int count : crashes) {
    scene.Add(Cat('a', scene.evidence().witnesses.size()), std::vector(kTasks, Answers("A")));
    for (int i = 0; i < count; ++i) {
      scene.Last().cases[0].attempts.push_back(
          {.variation = i, .outcome = Trouble(v1::PROBLEM_KIND_FAILED)});
    }
  }
  return scene.Ruling();
}

TEST(BlameTest, CrashingFarMoreOftenThanItsPeersIsADeviceError) {
  EXPECT_EQ(RulingOnCrashes({10, 0}), "fail device_error(a0)");
  EXPECT_EQ(RulingOnCrashes({10, 10, 1}), "fail device_error(a0) device_error(a1)");
  EXPECT_EQ(RulingOnCrashes({4, 0, 0, 0}), "fail device_error(a0)");
  EXPECT_EQ(RulingOnCrashes({2, 0, 0}), "pass");
  EXPECT_EQ(RulingOnCrashes({4, 3, 3}), "pass");
  EXPECT_EQ(RulingOnCrashes({10, 10, 10}), "pass");
}

TEST(BlameTest, AProgramThatDiffersFromItselfEverywhereIsOneFindingAgainstNoDevice) {
  EXPECT_EQ(CommandScene().Say("a1", "AB").Say("a2", "CD").Say("a3", "E").Ruling(),
            "fail unstable()");
  EXPECT_EQ(CommandScene().Say("a1", "AB").Say("a2", "AC").Say("a3", "AA").Ruling(),
            "fail unstable(a1) unstable(a2)");
}

TEST(BlameTest, AProgramOrALibraryProvesNothingAgainstACard) {
  const auto is_proved = [](Scene scene) {
    return scene.Say("a1", "AA").Say("a2", "AB").Report().findings(0).suspects(0).is_proved();
  };
  Scene library;
  v1::SuiteCase& suite_case = *library.evidence().suite.mutable_cases(0);
  suite_case.mutable_spec()->set_arithmetic("vendor-fp32");
  suite_case.set_agree(v1::AGREEMENT_EVERYWHERE);
  EXPECT_TRUE(is_proved(Scene()));
  EXPECT_FALSE(is_proved(CommandScene()));
  EXPECT_FALSE(is_proved(library));
}

TEST(BlameTest, AnswersUnderTwoDriversFollowTheEnvironmentAndAreNotUnstable) {
  Scene scene;
  scene.Know('A').Say("a1", "A").Say("a2", "A");
  scene.Last().cases[0].attempts.push_back({.environment = 1, .outcome = Answers("B")});
  EXPECT_EQ(scene.Ruling(), "fail environment_divergence(a2)");
}

TEST(BlameTest, FailOnTestsEverySymptomOfAFinding) {
  Scene scene;
  Evidence& evidence = scene.Say("a1", "A").Say("a2", "A").Say("a3", "B").evidence();
  evidence.suite = SuiteOf(2);
  evidence.suite.add_fail_on(v1::FINDING_KIND_DEVICE_FAULT);
  evidence.known_answers.emplace_back();
  for (RosterDevice& witness : evidence.witnesses) {
    witness.cases.push_back(
        {.assigned = true, .attempts = {{.outcome = Answers(witness.name == "a3" ? "AB" : "A")}}});
  }
  EXPECT_EQ(scene.Ruling(), "fail unstable(a3)");
}

TEST(BlameTest, ADeviceThatIsNeverRightHasADeviceFaultThoughItsErrorsVary) {
  for (const std::string letters : {"BC", "AB"}) {
    Scene scene;
    scene.evidence().suite.add_fail_on(v1::FINDING_KIND_DEVICE_FAULT);
    EXPECT_EQ(scene.Know('A').Say("a1", "A").Say("a2", letters).Ruling(),
              letters == "BC" ? "fail unstable(a2)" : "pass unstable(a2)");
  }
}

TEST(BlameTest, TheBackEndsOfOneProcessorAreOneWitnessForACommand) {
  const auto ruling = [](Scene scene, std::string_view second) {
    scene.evidence().shares_processor = true;
    return scene.Say("x1", "A").Say("y1", second).Ruling();
  };
  EXPECT_EQ(ruling(Scene(), "A"), "pass");
  EXPECT_EQ(ruling(CommandScene(), "A"), "incomplete");
  EXPECT_EQ(ruling(CommandScene(), "B"), "fail architecture_divergence()");
  EXPECT_EQ(ruling(CommandScene().Approve('A'), "A"), "pass");
}

}  // namespace
}  // namespace reprofarm
