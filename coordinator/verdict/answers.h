// Who is wrong in one case, or in one of its groups, and what kind of fault that is.
#pragma once

#include <optional>

#include "coordinator/verdict/symptom.h"

namespace reprofarm {

// All that bears on the truth, beside the answers themselves.
struct DecisionInputs {
  References references;
  // The cards that this run or an open finding has proved wrong without a vote. They have none.
  const std::set<std::string>& proved_faulty;
  // Those of them whose open finding is a `device_fault`.
  const std::set<std::string>& known_device_faults;
  // What the devices should have computed on, if that is known.
  std::optional<Digest> input;

  bool Votes(const DeviceResults& t) const {
    return !t.witness->IsQuarantined() && !proved_faulty.contains(t.witness->Card());
  }
};

// Adds symptoms without their case. If two answers to one input differ, or one differs from a
// reference, there is at least one. `group` is the name of the devices' group, if they are one.
Consensus ExamineAnswers(const ResultsList& results_list, const DecisionInputs& context,
                         const v1::SuiteCase& suite_case, const std::string& group,
                         std::vector<Symptom>& symptoms);

}  // namespace reprofarm
