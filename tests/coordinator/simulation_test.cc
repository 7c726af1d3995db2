#include <algorithm>

#include "proto/enum_words.h"
#include "tests/coordinator/fixtures.h"
#include "tests/coordinator/simulated_fleet.h"
#include "tests/support.h"

namespace reprofarm {
namespace {

using enum PlantedCause::Kind;

// The kinds that name a cause rightly. Where faulty cards are all of their environment or of their
// architecture, no evidence can tell that from a cause that the environment or the architecture
// has.
std::set<std::string> RightKinds(const PlantedCause& cause, const Evidence& evidence) {
  if (cause.kind == kCrash) return {"device_error"};
  if (cause.kind == kStaleModel || cause.kind == kMemory) return {"input_mismatch"};
  if (cause.kind == kVariation) return {"variation_divergence"};
  if (cause.kind == kFlakyCard) return {"unstable"};

  const auto named =
      std::ranges::find(evidence.witnesses, *cause.devices.begin(), &RosterDevice::name);
  bool has_card_peer = false;
  bool has_environment_peer = false;
  bool has_any_peer = false;
  for (const RosterDevice& other : evidence.witnesses) {
    if (cause.devices.contains(other.name)) continue;
    has_any_peer = true;
    if (other.architecture != named->architecture) continue;
    has_environment_peer = true;
    has_card_peer |=
        other.cases[0].attempts[0].environment == named->cases[0].attempts[0].environment;
  }
  if (has_card_peer && cause.kind == kCards) return {"device_fault"};
  if (has_environment_peer) return {"environment_divergence"};
  return {has_any_peer ? "architecture_divergence" : "regression"};
}

struct Score {
  int64_t causes = 0;
  int64_t named = 0;
  int64_t undecided = 0;
};

bool Mentions(const v1::Finding& finding, const PlantedCause& cause) {
  return std::ranges::any_of(finding.devices(),
                             [&](const std::string& it) { return cause.devices.contains(it); });
}

// Another cause can take away the very peers that tell one level from the next.
bool IsDisturbed(const PlantedCause& cause, const SimulatedFleet& fleet) {
  return std::ranges::any_of(fleet.causes(), [&](const PlantedCause& other) {
    return &other != &cause &&
           std::ranges::any_of(other.cases, [&](int it) { return cause.cases.contains(it); });
  });
}

void Grade(const PlantedCause& cause, SimulatedFleet& fleet, const v1::Report& report,
           Score& score) {
  ++score.causes;
  std::vector<v1::Finding> findings;
  std::ranges::copy_if(report.findings(), std::back_inserter(findings),
                       [&](const v1::Finding& it) { return Mentions(it, cause); });
  if (findings.empty()) {
    ASSERT_TRUE(std::ranges::any_of(report.findings(), [](const v1::Finding& it) {
      return it.devices().empty();
    })) << "a cause was missed";
    ++score.undecided;
    return;
  }
  ++score.named;
  ASSERT_EQ(findings.size(), 1U) << "one cause has several findings";
  EXPECT_EQ(std::set(findings[0].devices().begin(), findings[0].devices().end()), cause.devices);
  std::set<std::string> kinds = RightKinds(cause, fleet.evidence());
  if (IsDisturbed(cause, fleet) &&
      (cause.kind == kCards || cause.kind == kEnvironment || cause.kind == kArchitecture)) {
    kinds = {"device_fault", "environment_divergence", "architecture_divergence", "regression"};
  }
  EXPECT_THAT(kinds, testing::Contains(Word(findings[0].kind())));
}

TEST(SimulationTest, EachPlantedCauseIsNamedOrUndecidedAndNoHealthyDeviceIsBlamed) {
  Score score;
  int64_t with_several = 0;
  for (uint64_t seed = 0; seed < 10'000; ++seed) {
    SimulatedFleet fleet(seed, /*causes=*/1 + static_cast<int>(seed % 4));
    const v1::Report report = fleet.Run();
    SCOPED_TRACE(Cat("seed ", seed, ": ", RulingOf(report)));
    std::set<std::string> faulty;
    for (const PlantedCause& cause : fleet.causes()) {
      SCOPED_TRACE(Cat("cause ", static_cast<int>(cause.kind), " on ", Join(cause.devices, ","),
                       " in ", Join(cause.cases, ",")));
      faulty.insert(cause.devices.begin(), cause.devices.end());
      Grade(cause, fleet, report, score);
    }
    for (const v1::Finding& finding : report.findings()) {
      EXPECT_TRUE(std::ranges::includes(faulty, finding.devices())) << "a healthy device is blamed";
    }
    EXPECT_EQ(report.verdict() == v1::VERDICT_FAIL, !faulty.empty());
    with_several += fleet.causes().size() > 1 ? 1 : 0;
    fleet.ShuffleArrivals();
    EXPECT_EQ(Judge(fleet.evidence()).report.SerializeAsString(), report.SerializeAsString());
  }
  RecordProperty("causes", Cat(score.causes));
  RecordProperty("named", Cat(score.named));
  RecordProperty("undecided", Cat(score.undecided));
  RecordProperty("fleets_with_several", Cat(with_several));
  EXPECT_GT(with_several, 3000);
  EXPECT_GT(score.named, 20 * score.undecided);
}

TEST(SimulationTest, AHundredThousandCleanResultsRaiseNoFinding) {
  SimulatedFleet fleet(/*seed=*/1, /*cards=*/250, /*cases=*/200);
  const v1::Report report = fleet.Run();
  EXPECT_GE(2 * report.coverage().ran(), 100'000);
  EXPECT_EQ(RulingOf(report), "pass");
}

}  // namespace
}  // namespace reprofarm
