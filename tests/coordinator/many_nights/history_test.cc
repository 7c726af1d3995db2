// Many nights of a small fleet. Faults come and go, agents are killed and stay away, and an
// operator decides at random. The auditor has the rules. REPROFARM_HISTORIES says how many to run,
// and REPROFARM_SEED with which to begin.
#include "base/log.h"
#include "coordinator/history/baselines.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/verdict/run_comparison.h"
#include "proto/enum_words.h"
#include "tests/coordinator/many_nights/auditor.h"

namespace reprofarm::history {
namespace {

using namespace std::chrono_literals;

using Tally = std::map<std::string, int64_t>;

v1::Note OperatorsNote() {
  v1::Note note;
  note.set_by("the operator");
  note.set_reason("at random");
  return note;
}

class History {
 public:
  History(uint64_t seed, Tally& tally) : world_(seed), tally_(tally) {}

  void Night() {
    for (Card& card : world_.cards()) Age(card);
    world_.Pass(1s);
    auditor_.NoteDeliveries(world_);
    const int64_t run = Submit();
    if (run != 0) {
      WorkThrough(run);
      ++tally_[Word(world_.store().runs().DescribeRun(run).verdict())];
    }
    // Runs that a late result or a new proof concerns are judged again one at a time.
    while (!world_.store().runs().RunsWithLateResults().empty()) world_.Pass(1s);
    auditor_.CheckAll(world_);
    for (size_t decisions = world_.Pick(4); decisions > 0; --decisions) Decide();
    if (world_.Chance(0.1)) BackUpOrRestore();
    world_.Pass(23h);
  }

 private:
  Card& AnyCard() { return world_.cards()[world_.Pick(world_.cards().size())]; }

  void Upgrade(Card& card, const std::string& setting) {
    world_.Kill(card);
    (*card.agent.hello.mutable_environment()->mutable_settings())[setting] += "+";
  }

  void Age(Card& card) {
    if (world_.Chance(0.35)) card.fault = {};
    if (world_.Chance(fault_chance_)) {
      card.fault = {.rate = world_.Chance(0.5) ? 1 : 0.3, .is_shared = shares_defects_};
      for (int index = 0; index < kCases; ++index) {
        if (world_.Chance(0.5)) card.fault.cases.insert(index);
      }
    }
    if (world_.Chance(0.08)) Upgrade(card, "driver");
    if (world_.Chance(0.08)) Upgrade(card, "build");
    const bool is_there = world_.Chance(card.is_connected ? 0.94 : 0.75);
    is_there ? world_.Connect(card) : world_.Kill(card);
  }

  // Returns the run, or 0 if it is refused.
  int64_t Submit() {
    v1::SubmitRunRequest request;
    v1::Suite& suite = *request.mutable_suite() = NightlySuite();
    const int repeats = world_.Chance(0.1) ? 40 : 1 + static_cast<int>(world_.Pick(2));
    for (v1::SuiteCase& it : *suite.mutable_cases()) it.set_repeats(repeats);
    if (world_.Chance(0.4)) suite.mutable_require()->set_allow_missing(0.5);
    if (world_.Chance(0.3)) suite.mutable_require()->set_within_ms(Duration(72h).count());
    if (world_.Chance(0.15)) suite.add_fail_on(v1::FINDING_KIND_DEVICE_FAULT);
    for (int named = world_.Chance(0.2) ? 3 : 0; named > 0; --named)
      request.add_only(AnyCard().name());
    request.set_submission_key(Cat("night ", ++nights_));
    request.set_timeout_ms(Duration(30min).count());
    int64_t run = 0;
    if (world_.Do([&](Farm& farm) { run = farm.Submit(request).id(); }))
      auditor_.NoteRun(world_, run);
    return run;
  }

  void WorkThrough(int64_t run) {
    bool has_ended = false;
    // Returns whether the run has ended.
    const auto audit_if_just_ended = [&] {
      if (has_ended || world_.store().runs().DescribeRun(run).state() == v1::RUN_STATE_RUNNING)
        return has_ended;
      has_ended = true;
      auditor_.NoteDeliveries(world_);
      auditor_.CheckEndedRun(run, world_.store());
      return true;
    };
    for (int idle = 0; !audit_if_just_ended();) {
      const bool has_worked = world_.Step(/*kill_chance=*/0.02);
      audit_if_just_ended();
      if (world_.Chance(0.01)) world_.RestartCoordinator();
      if (world_.Chance(0.01)) Upgrade(AnyCard(), "driver");
      if (world_.Chance(0.15)) world_.Connect(AnyCard());
      auditor_.NoteDeliveries(world_);
      if (has_worked && world_.Chance(0.7)) continue;
      world_.Pass(has_worked ? 2s : (++idle < 3 ? 20s : 15min));
      // No finding waits for the run's end.
      if (world_.store().runs().RunsWithLateResults().empty()) {
        world_.Pass(2s);
        auditor_.CheckProofsAreListed(world_.store());
      }
      if (world_.Chance(0.05)) Decide();
    }
    // A task may outlast its run.
    world_.Step(/*kill_chance=*/0);
    auditor_.NoteDeliveries(world_);
  }

  void Decide() {
    const std::vector<v1::Finding> open = world_.store().findings().Findings();
    const int64_t runs = std::ssize(world_.store().runs().Runs("", {.limit = 100}));
    const auto any_run = [&] {
      return runs - static_cast<int64_t>(world_.Pick(std::min<int64_t>(runs, 3)));
    };
    const size_t choice = world_.Pick(7);
    if (choice < 2 && !open.empty())
      DecideOn(open[world_.Pick(open.size())], /*waives=*/choice == 0);
    if (choice == 2)
      ChangeDevice(world_.Chance(0.7) ? v1::DEVICE_STATE_QUARANTINED : v1::DEVICE_STATE_DRAINED);
    if (choice == 3 || choice == 4) ChangeDevice(v1::DEVICE_STATE_IN_SERVICE);
    if (choice == 5 && runs > 0) Approve(any_run());
    if (choice == 6 && runs > 1) CompareRuns(any_run() - 1, runs);
  }

  void DecideOn(const v1::Finding& finding, bool waives) {
    v1::FindingRequest request;
    request.set_finding(finding.id());
    *request.mutable_note() = OperatorsNote();
    const Time until = world_.now() + 3 * 24h;
    *request.mutable_until() = ToTimestamp(until);
    EXPECT_TRUE(world_.Do([&](Farm& farm) {
      (waives ? WaiveFinding : CloseFinding)(farm.store(), request, farm.now());
    }));
    waives ? auditor_.NoteWaiver(finding, until) : auditor_.NoteClosing(finding);
    ++tally_[waives ? "waivers" : "closings"];
  }

  void ChangeDevice(v1::DeviceState state) {
    const bool returns = state == v1::DEVICE_STATE_IN_SERVICE;
    std::vector<StoredDevice> devices = world_.store().devices().Devices();
    std::erase_if(devices, [&](const StoredDevice& it) { return it.state == state; });
    if (devices.empty()) return;
    v1::DeviceChange change;
    change.set_device(devices[world_.Pick(devices.size())].hello.name());
    change.set_state(state);
    change.set_force(returns && world_.Chance(0.3));
    *change.mutable_note() = OperatorsNote();
    const bool is_accepted = world_.Do([&](Farm& farm) { farm.ChangeDevice(change); });
    if (returns && is_accepted) auditor_.NoteReturn(change.device(), change.force());
    ++tally_[is_accepted ? "changes of state" : "refused returns"];
  }

  void Approve(int64_t run) {
    v1::ApprovalRequest request;
    request.set_run(run);
    *request.mutable_note() = OperatorsNote();
    v1::Approval approval;
    if (!world_.Do([&](Farm& farm) { approval = ApproveRun(farm.store(), request, farm.now()); }))
      return;
    ++tally_["approvals"];
    // The list leaves out what is refuted, so each approved case must be on it.
    const v1::BaselineList list = world_.store().baselines().Baselines();
    for (const std::string& name : approval.cases())
      EXPECT_GT(std::ranges::count(list.baselines(), name, &v1::Baseline::case_), 0) << name;
  }

  void CompareRuns(int64_t first, int64_t second) {
    if (first == 0) return;
    Store& store = world_.store();
    const auto load = [&](int64_t run) {
      return ComparedRun{store.evidence().LoadEvidence(run, world_.now()),
                         store.runs().DescribeRun(run).verdict()};
    };
    const v1::Comparison comparison = Compare(load(first), load(second));
    auditor_.CheckComparison(comparison, store);
    ++tally_[Cat("comparisons: ", Word(comparison.verdict()))];
  }

  void BackUpOrRestore() {
    if (!backup_) {
      world_.BackUp();
      backup_ = auditor_;
      return;
    }
    world_.Restore();
    auditor_ = *backup_;
    ++tally_["restores"];
  }

  World world_;
  Tally& tally_;
  Auditor auditor_;
  std::optional<Auditor> backup_;
  double fault_chance_ = world_.Chance(0.5) ? 0.05 : 0.2;
  bool shares_defects_ = world_.Chance(0.4);
  int nights_ = 0;
};

uint64_t NumberFrom(const char* variable, uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoull(text);
}

void RunHistory(uint64_t seed, Tally& tally) {
  constexpr int kNights = 12;
  History history(seed, tally);
  for (int night = 1; night <= kNights && !testing::Test::HasFailure(); ++night) {
    SCOPED_TRACE(Cat("seed ", seed, ", night ", night));
    history.Night();
  }
}

// In this history an operator closes a finding in mid-run. Its card then misses the known answer
// again, just as a recomputation clears it in another case.
TEST(HistoryTest, ANewMissReopensAFindingThoughOtherBlameIsWithdrawn) {
  SetUpLog("histories", Severity::kWarning);
  Tally tally;
  RunHistory(5038, tally);
  EXPECT_GT(tally["closings"], 0);
}

// In this history a run's proof also refutes what an absent card gave in earlier runs.
TEST(HistoryTest, ARunEndsOnlyAfterItsProofsHaveReachedEarlierRuns) {
  SetUpLog("histories", Severity::kWarning);
  Tally tally;
  RunHistory(3960, tally);
  EXPECT_GT(tally["pass"], 0);
}

TEST(HistoryTest, NoWrongResultPassesNoSoundCardIsBlamedAndNoFindingIsLost) {
  SetUpLog("histories", Severity::kWarning);
  const uint64_t first = NumberFrom("REPROFARM_SEED", 0);
  const uint64_t histories = NumberFrom("REPROFARM_HISTORIES", 300);
  Tally tally;
  for (uint64_t seed = first; seed < first + histories && !HasFailure(); ++seed) {
    RunHistory(seed, tally);
  }
  for (const auto& [what, count] : tally) std::cout << what << ": " << count << '\n';
  if (histories < 100 || HasFailure()) return;
  for (const char* what : {"pass", "fail", "incomplete", "waivers", "closings", "refused returns",
                           "approvals", "restores", "comparisons: pass"}) {
    EXPECT_GT(tally[what], 0) << "no history had " << what;
  }
}

}  // namespace
}  // namespace reprofarm::history
