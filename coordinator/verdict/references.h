// Gathers what is known of a case, or of one of its groups, before its results are compared.
#pragma once

#include "coordinator/verdict/groups.h"

namespace reprofarm {

// These leave the baseline out.
References ReferencesOf(const Evidence& evidence, int case_index, const ResultsList& devices);
References ReferencesOf(const Evidence& evidence, int case_index, const Group& group);

// What the coordinator expects of an architecture's tensor cores, or null. With an empty
// architecture, it is what the coordinator expects of every device.
const v1::Expectation* FindExpectation(const v1::SuiteCase& suite_case,
                                       const std::string& architecture);

}  // namespace reprofarm
