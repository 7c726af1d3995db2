// A mixed fleet with planted causes, whose devices answer as those causes make them. The verdict
// and its follow-ups are the product's; the devices and the diagnoses are simulated.
#pragma once

#include <random>
#include <set>
#include <string>
#include <vector>

#include "coordinator/verdict/judge.h"

namespace reprofarm {

struct PlantedCause {
  enum class Kind {
    kCards,
    kFlakyCard,
    kEnvironment,
    kArchitecture,
    kVariation,
    kCrash,
    kStaleModel,
    kMemory
  };

  Kind kind;
  std::set<std::string> devices;
  std::set<int> cases;
};

class SimulatedFleet {
 public:
  // Each cause has devices of its own, and at least one card stays healthy.
  SimulatedFleet(uint64_t seed, int causes);
  // A healthy fleet of this size.
  SimulatedFleet(uint64_t seed, int cards, int cases);

  const std::vector<PlantedCause>& causes() const { return causes_; }
  Evidence& evidence() { return evidence_; }

  // Runs the suite, and then every rerun and diagnosis that the verdict asks for.
  v1::Report Run();
  void ShuffleArrivals();

 private:
  void Build(int cards, int cases);
  void Plant();
  std::set<std::string> ChooseDevices(PlantedCause::Kind kind);
  const PlantedCause* CauseOf(const RosterDevice& witness, int case_index) const;
  Answer AnswerOf(const RosterDevice& witness, int case_index, int variation);
  void Execute(RosterDevice& witness, int case_index, int variation, int repeats, bool is_rerun);
  bool RunFollowUp(const FollowUp& follow_up);
  void Diagnose(int case_index, const RerunTarget& suspect, const RerunTarget& peer);
  bool OneIn(unsigned count) { return random_() % count == 0; }

  std::mt19937_64 random_;
  Evidence evidence_;
  std::vector<int64_t> environments_;  // By device.
  std::vector<PlantedCause> causes_;
  std::set<std::string> affected_;
  std::set<std::vector<int64_t>> asked_;
};

}  // namespace reprofarm
