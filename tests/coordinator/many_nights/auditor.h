// The rules that a history must keep. The auditor knows what each card really delivered and what
// the operator really did, and checks the coordinator's reports and findings against that.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/coordinator/many_nights/world.h"

namespace reprofarm::history {

// It can be copied, so that a restore takes its knowledge back too.
class Auditor {
 public:
  void NoteRun(World& world, int64_t run);
  void NoteDeliveries(World& world);
  // These take the finding as the operator saw it.
  void NoteWaiver(const v1::Finding& finding, Time until);
  void NoteClosing(const v1::Finding& finding);
  void NoteReturn(const std::string& card, bool was_forced);

  // Checks that a card that missed a known answer stays listed until it is rightly cleared.
  void CheckProofsAreListed(Store& store) const;
  // Call it as soon as a run has ended, before later results show what its report could not know.
  void CheckEndedRun(int64_t run, Store& store) const;
  // Call it at the end of each night, with no run open.
  void CheckAll(World& world);
  void CheckComparison(const v1::Comparison& comparison, Store& store) const;

 private:
  // What one card delivered for one case of one run.
  struct Results {
    std::set<Digest> digests;
    std::set<std::string> environments;
    bool is_finished = false;
  };
  struct Run {
    v1::SubmitRunRequest request;
    Time submitted;
    std::set<std::string> known_cards;  // The cards that were enrolled, except --once agents.
    std::map<std::string, std::array<Results, kCases>> by_card;
  };
  // What is known of a card that missed the known answer.
  struct KnownAnswerMiss {
    std::string driver;           // Under which it was computed, whenever it was delivered.
    bool has_new_driver = false;  // Whether the card has since been right under another.
    bool is_intermittent = false;
    std::string run_key;  // The key of the run that last showed it.
    std::array<int64_t, kCases> clean{};

    bool HasSoaked() const { return std::ranges::max(clean) >= (is_intermittent ? 2 : 1); }
  };
  struct Waiver {
    std::set<std::string> cards;
    bool is_for_vendor = false;
    Time until;
  };

  void NoteKnownAnswer(const Delivery& delivery);
  bool IsWaived(const Run& run, const std::string& card, int case_index) const;
  static bool IsPlainDeviceFault(const Run& run, const std::string& card);
  void CheckNoWrongResultPasses(const Run& run, Store& store) const;
  static void CheckWitnesses(const v1::Report& report, Store& store);
  static void CheckAllAreAccountedFor(const Run& run, const v1::Report& report);
  void CheckNoSoundCardIsBlamed(Store& store) const;
  static void CheckOverview(World& world);

  std::map<int64_t, Run> runs_;
  std::map<std::string, int64_t> run_of_key_;
  std::map<Digest, std::set<std::string>> givers_;  // Of each wrong digest.
  std::map<std::string, KnownAnswerMiss> misses_;
  std::set<std::string> delivered_;
  std::vector<Waiver> waivers_;
  std::set<std::string> findings_seen_;
};

}  // namespace reprofarm::history
