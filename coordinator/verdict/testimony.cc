#include "coordinator/verdict/testimony.h"

#include <algorithm>

namespace reprofarm {

Testimony::Testimony(const Witness& of, const v1::SuiteCase& suite_case, int case_index)
    : Testimony(of, of.cases[case_index]) {
  std::set<int> clean_variations;
  std::map<int, int> failures;
  for (const Attempt& attempt : work->attempts) {
    const v1::Outcome& outcome = attempt.outcome;
    AddAnswers(attempt);
    self_checks += outcome.self_checks().launches();
    failed_self_checks += outcome.self_checks().failures();
    if (IsClean(outcome)) clean_variations.insert(attempt.variation);
    if (!outcome.has_problem()) continue;
    const v1::Problem& found = outcome.problem();
    if (problem.empty() || found.reason() < problem) problem = found.reason();
    if (found.kind() == v1::PROBLEM_KIND_STALE_MODEL) stale_copies.insert(found.found_hash());
    if (found.kind() == v1::PROBLEM_KIND_FAILED && ++failures[attempt.variation] == kMaxFailures) {
      gave_up = true;
    }
  }
  finished = std::ssize(clean_variations) == suite_case.variations_size();
}

void Testimony::AddAnswers(const Attempt& attempt) {
  const v1::Outcome& outcome = attempt.outcome;
  const auto add = [&](const Answer& answer, int64_t executions) {
    answers[answer] += executions;
    by_variation[attempt.variation].insert(answer);
    inputs.insert(outcome.input_digest());
    environment = std::max(
        environment, EnvironmentKey(attempt.environment, outcome.library(), outcome.threads()));
  };
  for (const v1::DigestCount& digest : outcome.digests()) add(digest.digest(), digest.count());
  if (outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE) add(kNonFiniteAnswer, 1);
}

std::vector<v1::Side> FormSides(
    const std::vector<const Testimony*>& testimonies,
    const std::function<std::map<std::string, int64_t>(const Testimony&)>& keys_of,
    const Digest& known_answer) {
  struct Members {
    std::set<std::string> devices;
    std::set<std::string> architectures;
    int64_t executions = 0;
  };
  std::map<std::string, Members> members;
  if (!known_answer.empty()) members[known_answer];
  for (const Testimony* testimony : testimonies) {
    for (const auto& [key, executions] : keys_of(*testimony)) {
      members[key].devices.insert(testimony->witness->name);
      members[key].architectures.insert(testimony->witness->architecture);
      members[key].executions += executions;
    }
  }

  std::vector<v1::Side> sides;
  for (const auto& [key, of_key] : members) {
    v1::Side& side = sides.emplace_back();
    side.set_digest(key == kNonFiniteAnswer ? "" : key);
    side.mutable_devices()->Add(of_key.devices.begin(), of_key.devices.end());
    side.mutable_architectures()->Add(of_key.architectures.begin(), of_key.architectures.end());
    side.set_executions(of_key.executions);
    side.set_known_answer(!known_answer.empty() && key == known_answer);
  }
  std::ranges::sort(sides, std::greater(), [](const v1::Side& side) {
    return std::tuple(side.known_answer(), side.devices_size(), side.executions(), side.digest());
  });
  return sides;
}

std::vector<v1::Side> AnswerSides(const std::vector<const Testimony*>& testimonies,
                                  const Digest& known_answer) {
  return FormSides(
      testimonies, [](const Testimony& testimony) { return testimony.answers; }, known_answer);
}

}  // namespace reprofarm
