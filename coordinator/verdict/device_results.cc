#include "coordinator/verdict/device_results.h"

#include <algorithm>
#include <ranges>

#include "proto/cases/case.h"

namespace reprofarm {

DeviceResults::DeviceResults(const RosterDevice& of, const v1::SuiteCase& suite_case,
                             int case_index)
    : DeviceResults(of, of.cases[case_index]) {
  std::set<int> clean_variations;
  std::map<int, int> failures;
  for (const Attempt& attempt : work->attempts) {
    const v1::Outcome& outcome = attempt.outcome;
    AddAnswers(attempt);
    self_checks += outcome.self_checks().launches();
    failed_self_checks += outcome.self_checks().failures();
    if (attempt.is_rerun || outcome.is_partial()) continue;
    if (CompletesTask(outcome)) clean_variations.insert(attempt.variation);
    if (!outcome.has_problem()) continue;
    const v1::Problem& found = outcome.problem();
    const std::vector<std::string> lines(found.log().begin(), found.log().end());
    if (problem.empty() || std::tie(found.reason(), lines) < std::tie(problem, log)) {
      problem = found.reason();
      log = lines;
    }
    if (found.kind() == v1::PROBLEM_KIND_STALE_MODEL) stale_copies.insert(found.found_hash());
    if (found.kind() == v1::PROBLEM_KIND_FAILED && ++failures[attempt.variation] == kMaxFailures) {
      gave_up = true;
    }
  }
  crashed_tasks = std::ssize(failures);
  tried_tasks = std::ssize(clean_variations) + std::ranges::count_if(failures, [&](const auto& it) {
                  return !clean_variations.contains(it.first);
                });
  finished = std::ssize(clean_variations) == suite_case.variations_size() ||
             work->is_carried_without_answers;
}

void DeviceResults::AddAnswers(const Attempt& attempt) {
  const v1::Outcome& outcome = attempt.outcome;
  const auto add = [&](const Answer& answer, int64_t executions) {
    answers[answer] += executions;
    by_variation[attempt.variation].insert(answer);
    inputs.insert(outcome.input_digest());
    inputs_changed = inputs_changed || outcome.inputs_changed();
    const int threads = outcome.library().empty() ? 0 : outcome.threads();
    environment =
        std::max(environment, EnvironmentKey(attempt.environment, outcome.library(), threads));
  };
  for (const v1::DigestCount& digest : outcome.digests()) add(digest.digest(), digest.count());
  if (outcome.problem().kind() == v1::PROBLEM_KIND_NON_FINITE) add(kNonFiniteAnswer, 1);
}

bool DeviceResults::IsUnstable() const {
  return std::ranges::any_of(by_variation,
                             [](const auto& entry) { return entry.second.size() > 1; });
}

int64_t DeviceResults::Executions() const {
  int64_t executions = 0;
  for (const auto& [answer, count] : answers) executions += count;
  return executions;
}

std::vector<DeviceResults> ByEnvironment(const DeviceResults& whole,
                                         const std::vector<const Attempt*>& attempts) {
  DeviceResults together(*whole.witness, *whole.work);
  std::map<std::pair<int64_t, std::string>, DeviceResults> apart;
  for (const Attempt* attempt : attempts) {
    DeviceResults& part = apart
                              .try_emplace({attempt->environment, attempt->outcome.library()},
                                           *whole.witness, *whole.work)
                              .first->second;
    for (DeviceResults* results : {&together, &part}) {
      results->AddAnswers(*attempt);
      results->finished |= whole.finished && CompletesTask(attempt->outcome);
    }
  }
  if (together.answers.size() == 1 || !together.HasOneInput()) return {together};
  const auto parts = apart | std::views::values;
  return {parts.begin(), parts.end()};
}

ResultsList Where(const ResultsList& all, const std::function<bool(const DeviceResults&)>& keep) {
  ResultsList kept;
  std::ranges::copy_if(all, std::back_inserter(kept),
                       [&](const DeviceResults* results) { return keep(*results); });
  return kept;
}

std::set<std::string> NamesOf(const ResultsList& devices) {
  std::set<std::string> names;
  for (const DeviceResults* results : devices) names.insert(results->witness->name);
  return names;
}

std::set<std::string> CardsOf(const ResultsList& devices) {
  std::set<std::string> cards;
  for (const DeviceResults* results : devices) cards.insert(results->witness->Card());
  return cards;
}

std::vector<v1::Side> FormSides(const ResultsList& devices, const KeysOf& keys_of,
                                const References& references) {
  struct Members {
    std::set<std::string> names;
    std::set<std::string> architectures;
    int64_t executions = 0;
  };
  std::map<std::string, Members> members;
  for (const Digest& reference : {references.known_answer, references.baseline}) {
    if (!reference.empty()) members[reference];
  }
  for (const DeviceResults* results : devices) {
    for (const auto& [key, executions] : keys_of(*results)) {
      members[key].names.insert(results->witness->name);
      members[key].architectures.insert(results->witness->architecture);
      members[key].executions += executions;
    }
  }

  std::vector<v1::Side> sides;
  for (const auto& [key, of_key] : members) {
    v1::Side& side = sides.emplace_back();
    side.set_digest(key == kNonFiniteAnswer ? "" : key);
    side.mutable_devices()->Add(of_key.names.begin(), of_key.names.end());
    side.mutable_architectures()->Add(of_key.architectures.begin(), of_key.architectures.end());
    side.set_executions(of_key.executions);
    side.set_known_answer(!key.empty() && key == references.known_answer);
    side.set_baseline(!key.empty() && key == references.baseline);
  }
  std::ranges::sort(sides, std::greater(), [](const v1::Side& side) {
    return std::tuple(side.known_answer(), side.devices_size(), side.executions(), side.digest());
  });
  return sides;
}

std::vector<v1::Side> AnswerSides(const ResultsList& devices, const References& references) {
  return FormSides(
      devices, [](const DeviceResults& results) { return results.answers; }, references);
}

std::vector<v1::Side> ReportedSides(const ResultsList& devices, const References& references) {
  const auto has_failed = [](const DeviceResults& it) { return it.failed_self_checks > 0; };
  if (Where(devices, has_failed).empty()) return AnswerSides(devices, references);
  const std::vector<v1::Side> sound =
      AnswerSides(Where(devices, std::not_fn(has_failed)), references);
  const auto hides_failure = [&](const DeviceResults& it) {
    if (!has_failed(it) || it.answers.size() != 1) return false;
    const Answer& answer = it.answers.begin()->first;
    return !references.Refutes(answer) &&
           (sound.empty() || std::ranges::count(sound, answer, &v1::Side::digest) > 0);
  };
  std::vector<v1::Side> sides = AnswerSides(Where(devices, std::not_fn(hides_failure)), references);
  for (v1::Side& side : AnswerSides(Where(devices, hides_failure))) {
    side.set_failed_self_check(true);
    sides.push_back(std::move(side));
  }
  return sides;
}

}  // namespace reprofarm
