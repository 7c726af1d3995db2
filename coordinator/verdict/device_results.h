// What one device's results say about one case.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/verdict/evidence.h"

namespace reprofarm {

// An attempt's environment id, the vendor's library, and that library's threads.
using EnvironmentKey = std::tuple<int64_t, std::string, int>;

inline bool HasAnswer(const v1::Outcome& outcome) {
  return !outcome.digests().empty() || outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE;
}

inline bool IsClean(const v1::Outcome& outcome) {
  return !outcome.digests().empty() && !outcome.has_problem();
}

// Whether the outcome completes its task.
inline bool CompletesTask(const v1::Outcome& outcome) {
  return IsClean(outcome) && !outcome.has_soak_left();
}

struct DeviceResults {
  // Summarizes all of the device's results in the case.
  DeviceResults(const RosterDevice& of, const v1::SuiteCase& suite_case, int case_index);
  // Starts with no results; AddAnswers adds them.
  DeviceResults(const RosterDevice& of, const CaseWork& its_work) : witness(&of), work(&its_work) {}

  void AddAnswers(const Attempt& attempt);
  // Whether all its answers came from one input, so that they can be compared.
  bool HasOneInput() const { return inputs.size() == 1 && !inputs_changed; }
  bool IsUnstable() const;
  int64_t Executions() const;
  bool GaveOnly(const Answer& answer) const {
    return answers.size() == 1 && answers.contains(answer);
  }

  const RosterDevice* witness;
  const CaseWork* work;
  std::map<Answer, int64_t> answers;             // Each answer, and how many executions gave it.
  std::map<int, std::set<Answer>> by_variation;  // The same answers, by variation.
  bool inputs_changed = false;
  std::set<Digest> inputs;        // The input digests behind the answers.
  EnvironmentKey environment;     // The environment that gave the answers.
  std::set<Digest> stale_copies;  // The model's content hashes, if not the pinned one.
  int64_t self_checks = 0;
  int64_t failed_self_checks = 0;
  int64_t tried_tasks = 0;       // The variations that it finished, or failed at least once.
  int64_t crashed_tasks = 0;     // The variations that it failed at least once.
  bool finished = false;         // Every variation gave digests and no problem.
  bool gave_up = false;          // Some variation failed kMaxFailures times.
  std::string problem;           // The first reason for a problem, alphabetically.
  std::vector<std::string> log;  // The log of that problem.
};

using ResultsList = std::vector<const DeviceResults*>;

// The answers of these attempts of `whole`. If they differ, there is one part for each environment,
// so that a device whose driver changed in mid-run is not taken to differ from itself.
std::vector<DeviceResults> ByEnvironment(const DeviceResults& whole,
                                         const std::vector<const Attempt*>& attempts);

ResultsList Where(const ResultsList& all, const std::function<bool(const DeviceResults&)>& keep);
std::set<std::string> NamesOf(const ResultsList& devices);
std::set<std::string> CardsOf(const ResultsList& devices);

// What is known of a case or a group before its results are compared. Each field may be empty.
struct References {
  Digest known_answer;
  Digest baseline;
  Proofs proofs;
  // If the coordinator recomputed a sample: the answers that came with that sample. No other
  // counts.
  std::optional<std::set<Answer>> sampled;
  // Whether a card is its own witness, because all its multiprocessors did the same work.
  bool multiprocessors_vote = false;
  // Whether no device met what an unconfirmed rule expects, so that the expectation is left out.
  bool missed_a_guess = false;
  bool is_of_library = false;  // Whether a vendor's library computes the case.

  bool Refutes(const Answer& answer) const {
    return proofs.refuted.contains(answer) || (!known_answer.empty() && answer != known_answer);
  }
  // A library that misses the known answer may be at fault itself, and proves nothing of the card.
  bool ProvesFaulty(const Answer& answer) const {
    return is_of_library ? proofs.refuted.contains(answer) : Refutes(answer);
  }
};

// What came of comparing the devices of a case, or of one of its groups.
struct Consensus {
  References references;
  Answer answer;  // The answer that stands; empty if none does.
};

// Gives the keys by which a device is put on sides, each with its number of executions.
using KeysOf = std::function<std::map<std::string, int64_t>(const DeviceResults&)>;

// Groups devices by their keys. The known answer's side comes first, and then the largest.
std::vector<v1::Side> FormSides(const ResultsList& devices, const KeysOf& keys_of,
                                const References& references = {});

// FormSides, with the devices' answers as the keys.
std::vector<v1::Side> AnswerSides(const ResultsList& devices, const References& references = {});

// AnswerSides for a report. Devices that failed a self-check, but whose digest looks right, are put
// on sides of their own at the end, so that they do not seem to agree.
std::vector<v1::Side> ReportedSides(const ResultsList& devices, const References& references = {});

}  // namespace reprofarm
