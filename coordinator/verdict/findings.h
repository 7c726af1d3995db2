#pragma once

#include <vector>

#include "coordinator/verdict/testimony.h"

namespace reprofarm {

// The findings of one case, without their ids. If any two answers differ, or one differs from the
// known answer, there is at least one.
std::vector<v1::Finding> FindDisagreements(const v1::SuiteCase& suite_case,
                                           const Digest& known_answer,
                                           const std::vector<const Testimony*>& testimonies);

}  // namespace reprofarm
