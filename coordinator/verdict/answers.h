// Who is wrong in one case, or in one of its groups, and what kind of fault that is.
#pragma once

#include <optional>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// Everything that helps to decide which answer is right, other than the answers themselves.
struct DecisionInputs {
  References references;
  // The cards that this run or an open finding has proved faulty. They have no vote.
  const std::set<std::string>& proved_faulty;
  // Those of the faulty cards whose open finding is a `device_fault`.
  const std::set<std::string>& known_device_faults;
  // The digest of the input that the devices should have used, if that is known.
  std::optional<Digest> input;

  bool Votes(const DeviceResults& results) const {
    return !results.witness->IsQuarantined() && !proved_faulty.contains(results.witness->Card());
  }
};

// Compares the devices' answers and adds symptoms, whose case the caller must set. It adds at least
// one if two answers to one input differ, or one differs from a reference. `group` is the name of
// the devices' group, if they are one.
Consensus ExamineAnswers(const ResultsList& devices, const DecisionInputs& context,
                         const v1::SuiteCase& suite_case, const std::string& group,
                         std::vector<Symptom>& symptoms);

}  // namespace reprofarm
