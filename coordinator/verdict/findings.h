#pragma once

#include <vector>

#include "coordinator/verdict/groups.h"

namespace reprofarm {

// The findings of one case, without their ids. If any two answers differ, or one differs from the
// known answer, there is at least one.
std::vector<v1::Finding> FindDisagreements(const v1::SuiteCase& suite_case,
                                           const Digest& known_answer,
                                           const std::vector<const Testimony*>& testimonies);

// The same for a case whose answers must agree only inside each of `groups`. Inputs and crashes are
// still compared over all devices.
std::vector<v1::Finding> FindDisagreementsInGroups(const v1::SuiteCase& suite_case,
                                                   const std::vector<const Testimony*>& testimonies,
                                                   const std::vector<Group>& groups);

}  // namespace reprofarm
