// What is wrong in one case. The symptoms of one cause make a finding.
#pragma once

#include <list>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "coordinator/verdict/groups.h"

namespace reprofarm {

// The devices that were compared, and what came of it.
struct Comparison {
  ResultsList compared;
  Consensus consensus;
  std::string group;  // Its name, under a vendor's arithmetic.
};

struct Symptom {
  v1::FindingKind kind;
  int case_index = 0;
  std::shared_ptr<const Comparison> comparison;
  ResultsList blamed;
  ResultsList undecided;  // Where nobody is blamed, those that differ.
  // What it is about. Symptoms that share one have one cause.
  std::set<std::string> subjects;
  // Its summary is `before`, the names of those blamed, and `after`.
  std::string before;
  std::string after;
  KeysOf keys_of;  // For its sides, if they are not by answer.
  // It starts every subject, and keeps what a user's program or a vendor's library shows apart from
  // a card's faults in our own arithmetics.
  std::string scope;
  // It rests on one card's word against cards that are known to be faulty.
  bool is_weak = false;
  v1::Topic topic = v1::TOPIC_OUTPUTS;
  // Whether its cause may lie in the cards themselves, and not in what they share with others.
  bool is_own_fault = true;

  // The devices that it is about, blamed or not.
  const ResultsList& Involved() const {
    if (!blamed.empty()) return blamed;
    return undecided.empty() ? comparison->compared : undecided;
  }
};

// The scope of a symptom in the outputs of a vendor's arithmetic.
inline constexpr std::string_view kLibraryScope = "library: ";

// One subject for each card: "PREFIX CARD".
inline std::set<std::string> CardSubjects(const std::string& prefix,
                                          const ResultsList& results_list) {
  const std::string lead = prefix + ' ';
  std::set<std::string> subjects;
  for (const std::string& card : CardsOf(results_list)) subjects.insert(lead + card);
  return subjects;
}

// One case, as the verdict goes through it. It refers to the evidence.
struct CaseResults {
  int index = 0;
  std::vector<DeviceResults> owned;  // One for each witness, by name.
  ResultsList all;
  std::vector<Group> groups;  // If it is judged by group.
  // If it is not: the answers that are compared, which are `all` but for ByEnvironment's parts.
  ResultsList compared;
  std::list<DeviceResults> parts;
  Consensus consensus;
  bool fails = false;
};

}  // namespace reprofarm
