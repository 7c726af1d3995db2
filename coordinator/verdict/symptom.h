// What is wrong in one case. The symptoms of one cause make a finding.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "coordinator/verdict/groups.h"

namespace reprofarm {

// The devices that were compared, and what came of it.
struct Hearing {
  Testimonies heard;
  Standing standing;
  std::string group;  // Its name, under a vendor's arithmetic.
};

struct Symptom {
  v1::FindingKind kind;
  int case_index = 0;
  std::shared_ptr<const Hearing> hearing;
  Testimonies blamed;
  Testimonies undecided;  // Where nobody is blamed, those that differ.
  // What it is about. Symptoms that share one have one cause.
  std::set<std::string> subjects;
  // Its summary is `before`, the names of those blamed, and `after`.
  std::string before;
  std::string after;
  KeysOf keys_of;  // For its sides, if they are not by answer.
  // For a command, "command NAME: ". It starts every subject, since a program's own faults have
  // nothing to do with a card's in other cases.
  std::string scope;
  // It rests on one card's word against cards that are known to be faulty.
  bool is_weak = false;
};

// One subject for each card: "PREFIX CARD".
inline std::set<std::string> CardSubjects(const std::string& prefix,
                                          const Testimonies& testimonies) {
  const std::string lead = prefix + ' ';
  std::set<std::string> subjects;
  for (const std::string& card : CardsOf(testimonies)) subjects.insert(lead + card);
  return subjects;
}

// One case, as the verdict goes through it. It refers to the evidence.
struct CaseFile {
  int index = 0;
  std::vector<Testimony> owned;  // One for each witness, by name.
  Testimonies all;
  std::vector<Group> groups;  // If it is judged by group.
  Standing standing;          // If it is not.
  bool fails = false;
};

}  // namespace reprofarm
