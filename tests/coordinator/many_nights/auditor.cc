#include "tests/coordinator/many_nights/auditor.h"

#include "coordinator/history/overview.h"
#include "report/gaps.h"

namespace reprofarm::history {
namespace {

bool Names(const GapList& gaps, const std::string& card) {
  return std::ranges::count(gaps, card, &v1::Gap::device) > 0;
}

Digest IdOf(int case_index) { return CaseId(NightlySuite().cases(case_index).spec()); }

// The devices that an open finding has proved wrong by a fault of their own.
std::set<std::string> ProvedFaulty(Store& store) {
  std::set<std::string> names;
  for (const v1::Finding& finding : store.findings().Findings()) {
    for (const v1::Suspect& it : finding.suspects()) {
      if (it.is_proved() && it.is_own_fault() && !it.has_cleared()) names.insert(it.device());
    }
  }
  return names;
}

}  // namespace

void Auditor::NoteRun(World& world, int64_t run) {
  const StoredRun stored = world.store().runs().LoadRun(run);
  run_of_key_[stored.lease_key] = run;
  Run& noted = runs_[run] = {.request = stored.request, .submitted = stored.submitted};
  const auto& only = stored.request.only();
  for (const Card& card : world.cards()) {
    if (only.empty() ? !card.agent.hello.once() : std::ranges::count(only, card.name()) > 0)
      noted.known_cards.insert(card.name());
  }
}

void Auditor::NoteDeliveries(World& world) {
  for (const Delivery& it : world.TakeDeliveries()) {
    const v1::Outcome& outcome = it.result.outcome();
    Run& run = runs_.at(run_of_key_.at(it.result.lease().run_key()));
    Results& results = run.by_card[it.card].at(it.case_index);
    results.is_finished |= !outcome.digests().empty() && !outcome.is_partial();
    for (const v1::DigestCount& entry : outcome.digests()) {
      results.digests.insert(entry.digest());
      const v1::Environment& environment = it.result.environment();
      results.environments.insert(environment.architecture() + PairsText(environment.settings()));
      if (entry.digest() != RightDigest(it.case_index)) givers_[entry.digest()].insert(it.card);
    }
    // A probe that went wrong can be ruled on as well.
    const Digest& probed = outcome.probe().sighting().digest();
    if (!probed.empty() && probed != RightDigest(it.case_index)) givers_[probed].insert(it.card);
    // A result that came in a heartbeat may come again from the spool, and is no news then.
    if (delivered_.insert(it.result.lease().SerializeAsString() + outcome.SerializeAsString())
            .second)
      NoteKnownAnswer(it);
  }
}

void Auditor::NoteKnownAnswer(const Delivery& delivery) {
  const auto& digests = delivery.result.outcome().digests();
  const std::string& run_key = delivery.result.lease().run_key();
  const std::string& driver = delivery.result.environment().settings().at("driver");
  for (const v1::DigestCount& entry : digests) {
    const bool is_right = entry.digest() == RightDigest(delivery.case_index);
    if (!is_right && delivery.case_index == kKnown) {
      misses_[delivery.card] = {
          .driver = driver, .is_intermittent = digests.size() > 1, .run_key = run_key};
      return;
    }
    const auto miss = misses_.find(delivery.card);
    if (!is_right || miss == misses_.end() || miss->second.run_key == run_key) continue;
    miss->second.clean.at(delivery.case_index) += entry.count();
    if (driver != miss->second.driver) miss->second.has_new_driver = true;
  }
}

void Auditor::NoteWaiver(const v1::Finding& finding, Time until) {
  Waiver& waiver = waivers_.emplace_back(
      Waiver{.is_for_vendor = finding.case_id() == IdOf(kVendor), .until = until});
  for (const v1::Suspect& it : finding.suspects()) waiver.cards.insert(it.device());
}

void Auditor::NoteClosing(const v1::Finding& finding) {
  if (finding.case_id() == IdOf(kVendor)) return;
  for (const std::string& card : finding.devices()) misses_.erase(card);
}

void Auditor::NoteReturn(const std::string& card, bool was_forced) {
  if (!misses_.contains(card)) return;
  const bool has_soaked = misses_.at(card).HasSoaked();
  EXPECT_TRUE(was_forced || has_soaked) << card << " returned to service with no soak";
  if (has_soaked) misses_.erase(card);
}

void Auditor::CheckProofsAreListed(Store& store) const {
  std::set<std::string> listed;
  for (const v1::Finding& finding : store.findings().NewestFindings(/*with_closed=*/true)) {
    for (const v1::Suspect& it : finding.suspects()) {
      const bool is_shared = it.is_proved() && !it.is_own_fault();
      // A new build may mend what a whole environment has in common.
      if (is_shared || (it.is_proved() && !it.has_cleared() && !finding.has_closed()))
        listed.insert(it.device());
    }
  }
  for (const auto& [card, miss] : misses_) {
    EXPECT_TRUE(listed.contains(card) || (miss.has_new_driver && miss.HasSoaked()))
        << card << " missed a known answer, and no open finding says so";
  }
}

bool Auditor::IsWaived(const Run& run, const std::string& card, int case_index) const {
  return std::ranges::any_of(waivers_, [&](const Waiver& it) {
    return it.cards.contains(card) && it.is_for_vendor == (case_index == kVendor) &&
           it.until > run.submitted;
  });
}

// Whether the card never gave the known answer, and another of its environment always did. Only
// that must fail a suite with fail_on = ["device_fault"].
bool Auditor::IsPlainDeviceFault(const Run& run, const std::string& card) {
  const Results& own = run.by_card.at(card)[kKnown];
  return !own.digests.contains(RightDigest(kKnown)) && own.environments.size() == 1 &&
         std::ranges::any_of(run.by_card, [&](const auto& entry) {
           const Results& peer = entry.second[kKnown];
           return peer.digests == std::set{RightDigest(kKnown)} &&
                  peer.environments == own.environments;
         });
}

// A wrong digest can be seen if the right one is known, if the run has two, or if it is refuted.
void Auditor::CheckNoWrongResultPasses(const Run& run, Store& store) const {
  const bool is_lax = !run.request.suite().fail_on().empty();
  for (int index = 0; index < kCases; ++index) {
    std::set<Digest> all;
    for (const auto& [card, results] : run.by_card)
      all.insert(results.at(index).digests.begin(), results.at(index).digests.end());
    for (const auto& [card, results] : run.by_card) {
      const std::set<Digest>& own = results.at(index).digests;
      if (is_lax && (index != kKnown || !IsPlainDeviceFault(run, card))) continue;
      for (const Digest& digest : own) {
        const bool can_be_seen =
            index == kKnown || all.size() > 1 || store.findings().IsRefuted(IdOf(index), digest);
        EXPECT_TRUE(digest == RightDigest(index) || !can_be_seen || IsWaived(run, card, index))
            << "it passed, though " << card << " was wrong in case " << index;
      }
    }
  }
}

void Auditor::CheckWitnesses(const v1::Report& report, Store& store) {
  const std::set<std::string> faulty = ProvedFaulty(store);
  std::set<std::string> witnesses;
  const v1::CaseReport& plain = report.cases(kPlain);
  for (const v1::Cell& cell : plain.cells()) {
    for (const v1::Side& side : cell.sides())
      witnesses.insert(side.devices().begin(), side.devices().end());
  }
  std::erase_if(witnesses, [&](const std::string& it) { return faulty.contains(it); });
  EXPECT_TRUE(witnesses.size() > 1 || !plain.baseline().empty()) << "a faulty card was a witness";
  for (const std::string& card : report.coverage().roster()) {
    if (!faulty.contains(card)) continue;
    const auto blames = [&](const v1::Finding& it) {
      return std::ranges::count(it.devices(), card) > 0;
    };
    EXPECT_TRUE(Names(report.coverage().open_faults(), card) ||
                std::ranges::any_of(report.findings(), blames))
        << "a pass does not name " << card;
    EXPECT_FALSE(Names(report.coverage().recent(), card)) << card << " was carried over";
  }
}

void Auditor::CheckAllAreAccountedFor(const Run& run, const v1::Report& report) {
  const v1::Coverage& coverage = report.coverage();
  for (const std::string& card : run.known_cards) {
    const auto results = run.by_card.find(card);
    if (results != run.by_card.end() && std::ranges::all_of(results->second, &Results::is_finished))
      continue;
    const bool is_allowed = run.request.suite().require().allow_missing() > 0;
    EXPECT_TRUE((Names(coverage.missing(), card) && is_allowed) || Names(coverage.recent(), card) ||
                (Names(coverage.left_out(), card) && run.request.only().empty()))
        << "it passed without " << card << ", and does not say why";
  }
}

// A vote can be mistaken where cards share a defect, until a recomputation refutes their digest.
void Auditor::CheckNoSoundCardIsBlamed(Store& store) const {
  std::set<std::string> faulty;
  bool can_be_outvoted = false;
  for (const auto& [digest, cards] : givers_) {
    faulty.insert(cards.begin(), cards.end());
    can_be_outvoted = can_be_outvoted || cards.size() > 1;
  }
  for (const v1::Finding& finding : store.findings().NewestFindings(/*with_closed=*/true)) {
    for (const v1::Suspect& it : finding.suspects()) {
      if (faulty.contains(it.device()) || !it.is_blamed()) continue;
      EXPECT_FALSE(it.is_proved()) << finding.id() << " proves " << it.device() << " wrong";
      EXPECT_TRUE(can_be_outvoted && it.case_id() == IdOf(kPlain))
          << finding.id() << " blames " << it.device();
    }
  }
}

void Auditor::CheckOverview(World& world) {
  if (BuildOverview(world.store(), world.now()).verdict() != v1::VERDICT_PASS) return;
  for (const v1::Finding& finding : world.store().findings().Findings()) {
    for (const v1::Suspect& it : finding.suspects()) {
      EXPECT_TRUE(it.has_cleared() || !(it.is_proved() || finding.fails_unless_waived()) ||
                  world.store().devices().GetDevice(it.device()).state !=
                      v1::DEVICE_STATE_IN_SERVICE)
          << "the overview passes with " << it.device() << " in service";
    }
  }
}

void Auditor::CheckEndedRun(int64_t run, Store& store) const {
  const v1::Report report = store.runs().SavedReport(run).value_or(v1::Report());
  if (report.verdict() != v1::VERDICT_PASS) return;
  CheckWitnesses(report, store);
  CheckAllAreAccountedFor(runs_.at(run), report);
}

void Auditor::CheckAll(World& world) {
  Store& store = world.store();
  for (auto& [id, run] : runs_) {
    SCOPED_TRACE(Cat("run ", id));
    const v1::Report report = store.runs().SavedReport(id).value_or(v1::Report());
    ASSERT_NE(report.verdict(), v1::VERDICT_UNSPECIFIED);
    EXPECT_THAT(report.coverage().shortfalls(),
                testing::Not(testing::Contains(testing::HasSubstr("could not judge"))));
    for (const v1::Finding& it : report.findings()) findings_seen_.insert(it.id());
    if (report.verdict() == v1::VERDICT_PASS) CheckNoWrongResultPasses(run, store);
  }
  for (const std::string& id : findings_seen_)
    EXPECT_TRUE(store.findings().FindFinding(id)) << "finding " << id << " is lost";
  CheckProofsAreListed(store);
  CheckNoSoundCardIsBlamed(store);
  CheckOverview(world);
}

void Auditor::CheckComparison(const v1::Comparison& comparison, Store& store) const {
  if (comparison.verdict() != v1::VERDICT_PASS) return;
  EXPECT_EQ(store.runs().DescribeRun(comparison.second_run()).verdict(), v1::VERDICT_PASS);
  EXPECT_NE(store.runs().DescribeRun(comparison.first_run()).verdict(), v1::VERDICT_INCOMPLETE);
  const auto cards_of = [&](int64_t run) {
    std::set<std::string> cards;
    for (const auto& [card, results] : runs_.at(run).by_card) {
      if (std::ranges::any_of(results, &Results::is_finished)) cards.insert(card);
    }
    return cards;
  };
  EXPECT_EQ(cards_of(comparison.first_run()), cards_of(comparison.second_run()));
}

}  // namespace reprofarm::history
