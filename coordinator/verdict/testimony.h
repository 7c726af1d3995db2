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

// An output digest, or kNonFiniteAnswer. Logits that are not finite differ from finite ones, but
// are never a witness for a pass.
using Answer = std::string;
inline constexpr const char* kNonFiniteAnswer = "non-finite";

// An attempt's environment, with the vendor's library and its threads, which only an outcome tells.
using EnvironmentKey = std::tuple<int64_t, std::string, int>;

inline bool HasAnswer(const v1::Outcome& outcome) {
  return !outcome.digests().empty() || outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE;
}

inline bool IsClean(const v1::Outcome& outcome) {
  return !outcome.digests().empty() && !outcome.has_problem();
}

struct Testimony {
  // Of all the device's results.
  Testimony(const Witness& of, const v1::SuiteCase& suite_case, int case_index);
  // Of none, until answers are added.
  Testimony(const Witness& of, const CaseWork& its_work) : witness(&of), work(&its_work) {}

  void AddAnswers(const Attempt& attempt);

  const Witness* witness;
  const CaseWork* work;
  std::map<Answer, int64_t> answers;             // With their executions.
  std::map<int, std::set<Answer>> by_variation;  // The same answers.
  std::set<Digest> inputs;                       // The input digests behind them.
  EnvironmentKey environment;                    // Of the answers.
  std::set<Digest> stale_copies;                 // Content hashes other than the pinned one.
  int64_t self_checks = 0;
  int64_t failed_self_checks = 0;
  bool finished = false;  // Every variation gave digests and no problem.
  bool gave_up = false;   // Some variation failed kMaxFailures times.
  std::string problem;    // Of its results' problems, the first by name.
};

// Groups devices by what `keys_of` gives for each: keys with their executions. The side of
// `known_answer`, if there is one, comes first, and then the largest.
std::vector<v1::Side> FormSides(
    const std::vector<const Testimony*>& testimonies,
    const std::function<std::map<std::string, int64_t>(const Testimony&)>& keys_of,
    const Digest& known_answer = "");

// By answer.
std::vector<v1::Side> AnswerSides(const std::vector<const Testimony*>& testimonies,
                                  const Digest& known_answer = "");

}  // namespace reprofarm
