// What one device's results say about one case.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "coordinator/verdict/evidence.h"

namespace reprofarm {

// An attempt's environment, with the vendor's library and its threads, which only an outcome tells.
using EnvironmentKey = std::tuple<int64_t, std::string, int>;

inline bool HasAnswer(const v1::Outcome& outcome) {
  return !outcome.digests().empty() || outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE;
}

inline bool IsClean(const v1::Outcome& outcome) {
  return !outcome.digests().empty() && !outcome.has_problem();
}

// Whether it completes its task.
inline bool IsWhole(const v1::Outcome& outcome) {
  return IsClean(outcome) && !outcome.has_soak_left();
}

struct DeviceResults {
  // Of all the device's results.
  DeviceResults(const Witness& of, const v1::SuiteCase& suite_case, int case_index);
  // Of none, until answers are added.
  DeviceResults(const Witness& of, const CaseWork& its_work) : witness(&of), work(&its_work) {}

  void AddAnswers(const Attempt& attempt);
  // Whether all its answers came from one input, so that they can be compared.
  bool HasOneInput() const { return inputs.size() == 1 && !inputs_changed; }
  bool IsUnstable() const;
  int64_t Executions() const;
  bool GaveOnly(const Answer& answer) const {
    return answers.size() == 1 && answers.contains(answer);
  }

  const Witness* witness;
  const CaseWork* work;
  std::map<Answer, int64_t> answers;             // With their executions.
  std::map<int, std::set<Answer>> by_variation;  // The same answers.
  bool inputs_changed = false;
  std::set<Digest> inputs;        // The input digests behind them.
  EnvironmentKey environment;     // Of the answers.
  std::set<Digest> stale_copies;  // Content hashes other than the pinned one.
  int64_t self_checks = 0;
  int64_t failed_self_checks = 0;
  int64_t tried_tasks = 0;       // The variations that it finished, or failed at least once.
  int64_t crashed_tasks = 0;     // Those that it failed at least once.
  bool finished = false;         // Every variation gave digests and no problem.
  bool gave_up = false;          // Some variation failed kMaxFailures times.
  std::string problem;           // Of its results' problems, the first by name.
  std::vector<std::string> log;  // Of that problem.
};

using ResultsList = std::vector<const DeviceResults*>;

// The answers of these attempts of `whole`. If they differ, there is one part for each environment,
// so that a device whose driver changed in mid-run is not taken to differ from itself.
std::vector<DeviceResults> ByEnvironment(const DeviceResults& whole,
                                         const std::vector<const Attempt*>& attempts);

ResultsList Where(const ResultsList& all, const std::function<bool(const DeviceResults&)>& keep);
std::set<std::string> NamesOf(const ResultsList& results_list);
std::set<std::string> CardsOf(const ResultsList& results_list);

// What is known of a case, or of one of its groups, before any device is heard. Each may be empty.
struct References {
  Digest known_answer;
  Digest baseline;
  Proofs proofs;

  bool Refute(const Answer& answer) const {
    return proofs.refuted.contains(answer) || (!known_answer.empty() && answer != known_answer);
  }
};

// What came of comparing the devices of a case, or of one of its groups.
struct Consensus {
  References references;
  Answer answer;  // The one that stands; empty if none does.
};

// Keys, each with its executions.
using KeysOf = std::function<std::map<std::string, int64_t>(const DeviceResults&)>;

// Groups devices by their keys. The known answer's side comes first, and then the largest.
std::vector<v1::Side> FormSides(const ResultsList& results_list, const KeysOf& keys_of,
                                const References& references = {});

// By answer.
std::vector<v1::Side> AnswerSides(const ResultsList& results_list,
                                  const References& references = {});

}  // namespace reprofarm
