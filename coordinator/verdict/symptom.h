// What is wrong in one case. The symptoms of one cause make a finding.
#pragma once

#include <list>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "coordinator/findings/subjects.h"
#include "coordinator/verdict/groups.h"
#include "report/sentences/findings.h"

namespace reprofarm {

// The devices that were compared, and what came of it.
struct ComparedResults {
  ResultsList compared;
  Consensus consensus;
  std::string group;  // The group's name, if the case is judged by group.
};

struct Symptom {
  v1::FindingKind kind;
  int case_index = 0;
  std::shared_ptr<const ComparedResults> comparison;
  ResultsList blamed;
  ResultsList undecided;  // The devices that differ, where nobody is blamed.
  // The cards, environments or architectures that it is about. Symptoms that share one are joined.
  std::set<std::string> subjects;
  sentences::Summary summary;
  KeysOf keys_of;  // Gives the keys of its sides. If it is empty, the sides are by answer.
  // A prefix of every subject. It keeps the symptoms of a user's program or a vendor's library
  // apart from a card's faults in our own arithmetics.
  std::string scope;
  // Whether the blame rests on a single card's answer against cards that are proved faulty.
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

// All devices' results in one case, and what was concluded from them. It points into the Evidence.
struct CaseResults {
  int index = 0;
  std::vector<DeviceResults> owned;  // One for each device of the roster, sorted by name.
  ResultsList all;
  std::vector<Group> groups;  // Empty unless the case is judged by group.
  // Without groups, these are compared: `all`, but with ByEnvironment's `parts` for a split device.
  ResultsList compared;
  std::list<DeviceResults> parts;
  Consensus consensus;
  bool fails = false;
  bool lacks_values = false;  // Whether some groups could not be held to the tolerance.
};

}  // namespace reprofarm
