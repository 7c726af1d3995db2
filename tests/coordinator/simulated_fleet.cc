#include "tests/coordinator/simulated_fleet.h"

#include <algorithm>
#include <array>

#include "tests/coordinator/fixtures.h"

namespace reprofarm {
namespace {

using enum PlantedCause::Kind;

constexpr std::array kArchitectures = {"sm_80", "sm_89", "sm_90", "x86_64-avx2", "x86_64-scalar"};

Answer AnswerCalled(std::string name) {
  name.resize(kDigestBytes, '.');
  return name;
}

Answer RightAnswer(int case_index) { return AnswerCalled(Cat("right ", case_index)); }

}  // namespace

SimulatedFleet::SimulatedFleet(uint64_t seed, int causes) : random_(seed) {
  const auto cards = static_cast<int>(2 + (random_() % (OneIn(10) ? 40 : 10)));
  Build(cards, static_cast<int>(1 + (random_() % 3)));
  for (int i = 0; i < causes; ++i) Plant();
}

SimulatedFleet::SimulatedFleet(uint64_t seed, int cards, int cases) : random_(seed) {
  Build(cards, cases);
}

void SimulatedFleet::Build(int cards, int cases) {
  evidence_ = {.run = 1, .suite = SuiteOf(cases, /*variations=*/2)};
  for (int index = 0; index < cases; ++index) {
    evidence_.suite.mutable_cases(index)->set_repeats(OneIn(2) ? 1 : 3);
    evidence_.known_answers.push_back(OneIn(4) ? RightAnswer(index) : "");
    if (OneIn(4)) evidence_.baselines[{index, ""}] = RightAnswer(index);
  }
  const uint64_t architectures = 1 + (random_() % kArchitectures.size());
  for (int card = 0; card < cards; ++card) {
    const uint64_t architecture = random_() % architectures;
    const auto environment =
        static_cast<int64_t>((3 * architecture) + (OneIn(2) ? random_() % 3 : 0));
    evidence_.environments[environment].set_model(kArchitectures[architecture]);
    const v1::DeviceState state =
        card >= 2 && OneIn(12) ? v1::DEVICE_STATE_QUARANTINED : v1::DEVICE_STATE_IN_SERVICE;
    for (int slice = OneIn(8) ? 3 : 1; slice > 0; --slice) {
      evidence_.witnesses.push_back({.name = Cat('d', card, '.', slice),
                                     .architecture = kArchitectures[architecture],
                                     .connected = true,
                                     .cases = std::vector<CaseWork>(cases, {.assigned = true}),
                                     .device = std::ssize(environments_),
                                     .card = Cat("card ", card),
                                     .state = state});
      environments_.push_back(environment);
    }
  }
}

std::set<std::string> SimulatedFleet::ChooseDevices(PlantedCause::Kind kind) {
  const std::vector<RosterDevice>& all = evidence_.witnesses;
  const RosterDevice& one = all[random_() % all.size()];
  // Cards with a common defect may be most of their kind.
  std::set<std::string> cards = {one.card};
  for (const RosterDevice& other : all) {
    const bool shares_environment = environments_[other.device] == environments_[one.device];
    const bool shares_architecture = other.architecture == one.architecture;
    if ((kind == kEnvironment && shares_environment) ||
        (kind == kCards && shares_environment && OneIn(3)) ||
        ((kind == kArchitecture || kind == kVariation) && shares_architecture)) {
      cards.insert(other.card);
    }
  }
  std::set<std::string> devices;
  for (const RosterDevice& other : all) {
    if (cards.contains(other.card)) devices.insert(other.name);
  }
  return devices;
}

void SimulatedFleet::Plant() {
  PlantedCause cause{.kind = static_cast<PlantedCause::Kind>(random_() % 8)};
  cause.devices = ChooseDevices(cause.kind);
  std::set<std::string> affected = affected_;
  affected.insert(cause.devices.begin(), cause.devices.end());
  if (affected.size() < affected_.size() + cause.devices.size() ||
      affected.size() == evidence_.witnesses.size())
    return;
  affected_ = affected;
  const int cases = evidence_.suite.cases_size();
  cause.cases = {static_cast<int>(random_() % cases)};
  for (int index = 0; index < cases; ++index) {
    if (OneIn(2)) cause.cases.insert(index);
  }
  causes_.push_back(cause);
}

const PlantedCause* SimulatedFleet::CauseOf(const RosterDevice& witness, int case_index) const {
  const auto found = std::ranges::find_if(causes_, [&](const PlantedCause& cause) {
    return cause.devices.contains(witness.name) && cause.cases.contains(case_index);
  });
  return found == causes_.end() ? nullptr : &*found;
}

// A flaky card errs in its very first execution, so that there is always something to find.
Answer SimulatedFleet::AnswerOf(const RosterDevice& witness, int case_index, int variation) {
  const PlantedCause* cause = CauseOf(witness, case_index);
  if (cause == nullptr || (cause->kind == kVariation && variation == 0))
    return RightAnswer(case_index);
  if (cause->kind != kFlakyCard)
    return AnswerCalled(Cat("cause ", cause - causes_.data(), " in ", case_index));
  const bool errs = witness.cases[case_index].attempts.empty() || OneIn(4);
  return errs ? AnswerCalled(Cat("flake ", random_())) : RightAnswer(case_index);
}

// Timings scatter by a fifth, and now and then one is far off, and marked.
void SimulatedFleet::Execute(RosterDevice& witness, int case_index, int variation, int repeats,
                             bool is_rerun) {
  const PlantedCause* cause = CauseOf(witness, case_index);
  const auto is = [&](PlantedCause::Kind kind) { return cause != nullptr && cause->kind == kind; };
  v1::Outcome outcome =
      Answers("", is(kMemory) ? static_cast<char>('0' + (cause - causes_.data())) : 'i');
  if (is(kCrash) || is(kStaleModel)) {
    outcome = Trouble(is(kCrash) ? v1::PROBLEM_KIND_FAILED : v1::PROBLEM_KIND_STALE_MODEL);
    outcome.mutable_problem()->set_found_hash(Cat(cause - causes_.data()));
  }
  for (int i = 0; i < repeats && !outcome.has_problem(); ++i) {
    v1::DigestCount& entry = *outcome.add_digests();
    entry.set_digest(AnswerOf(witness, case_index, variation));
    entry.set_count(1);
  }
  const bool is_throttled = OneIn(20);
  outcome.mutable_timing()->set_least_microseconds(
      static_cast<double>((is_throttled ? 90'000 : 1000) + (random_() % 200)));
  if (is_throttled) outcome.mutable_timing()->add_marks("throttled");
  std::vector<Attempt>& attempts = witness.cases[case_index].attempts;
  attempts.insert(attempts.end(), is(kCrash) ? kMaxFailures : 1,
                  {variation, environments_[witness.device], outcome, is_rerun});
}

void SimulatedFleet::Diagnose(int case_index, const RerunTarget& suspect, const RerunTarget& peer) {
  const RosterDevice* first = &evidence_.witnesses[suspect.device];
  const RosterDevice* second = &evidence_.witnesses[peer.device];
  Answer theirs = AnswerOf(*second, case_index, peer.variation);
  Answer ours = theirs;
  for (int tries = 0; tries < 8 && ours == theirs; ++tries)
    ours = AnswerOf(*first, case_index, suspect.variation);

  DiagnosisOutcome& diagnosis = evidence_.diagnoses.emplace_back(
      DiagnosisOutcome{std::ssize(evidence_.diagnoses), case_index});
  v1::Explanation& explanation = diagnosis.explanation;
  explanation.set_state(ours == theirs ? v1::EXPLANATION_STATE_DID_NOT_RECUR
                                       : v1::EXPLANATION_STATE_EXPLAINED);
  if (ours != theirs) {
    if (ours == RightAnswer(case_index)) {
      std::swap(first, second);
      std::swap(ours, theirs);
    }
    const bool one_is_right = theirs == RightAnswer(case_index);
    Proofs& proofs = evidence_.proofs[case_index];
    proofs.refuted.insert(ours);
    if (one_is_right) {
      proofs.upheld = theirs;
    } else {
      proofs.refuted.insert(theirs);
    }
    explanation.set_ruling(one_is_right ? v1::RULING_SUSPECT_IS_WRONG : v1::RULING_BOTH_ARE_WRONG);
  }
  explanation.mutable_suspect()->set_device(first->name);
  explanation.mutable_peer()->set_device(second->name);
}

bool SimulatedFleet::RunFollowUp(const FollowUp& follow_up) {
  const size_t before = asked_.size();
  for (const RerunTarget& target : follow_up.reruns) {
    if (!asked_.insert({follow_up.case_index, target.device, target.variation}).second) continue;
    Execute(evidence_.witnesses[target.device], follow_up.case_index, target.variation, 4,
            /*is_rerun=*/true);
  }
  if (follow_up.suspect && follow_up.peer &&
      asked_.insert({-1, follow_up.case_index, follow_up.suspect->device, follow_up.peer->device})
          .second) {
    Diagnose(follow_up.case_index, *follow_up.suspect, *follow_up.peer);
  }
  return asked_.size() > before;
}

v1::Report SimulatedFleet::Run() {
  for (RosterDevice& witness : evidence_.witnesses) {
    for (int i = 0; i < 2 * evidence_.suite.cases_size(); ++i) {
      Execute(witness, i / 2, i % 2, evidence_.suite.cases(i / 2).repeats(), /*is_rerun=*/false);
    }
  }
  for (;;) {
    const Judgement judgement = Judge(evidence_);
    bool is_new = false;
    for (const FollowUp& follow_up : judgement.follow_ups) is_new |= RunFollowUp(follow_up);
    if (!is_new) return judgement.report;
  }
}

void SimulatedFleet::ShuffleArrivals() {
  std::ranges::shuffle(evidence_.witnesses, random_);
  for (RosterDevice& witness : evidence_.witnesses) {
    for (CaseWork& work : witness.cases) std::ranges::shuffle(work.attempts, random_);
  }
}

}  // namespace reprofarm
