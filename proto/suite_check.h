// Validates a suite before it is submitted or accepted.
#pragma once

#include "proto/suite.pb.h"

namespace reprofarm {

// Throws ErrorKind::kBadInput unless this build can run the suite and every case in it.
void CheckSuite(const v1::Suite& suite);

// Throws ErrorKind::kBadInput unless the case can have a fresh seed. CheckSuite includes this.
void CheckFreshSeed(const v1::SuiteCase& suite_case);

}  // namespace reprofarm
