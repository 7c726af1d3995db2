// What the coordinator works out for a suite before its run starts: fresh seeds, and the answers
// that do not ship in the binary.
#pragma once

#include <vector>

#include "base/crypto.h"
#include "proto/suite.pb.h"

namespace reprofarm {

// The most multiply-adds that it spends on one suite, and on one whole product.
inline constexpr double kMostExpectedWork = 0x1p32;
inline constexpr double kMostWholeProductWork = 0x1p27;

// Draws each fresh seed, and sets each case's `expected`. This can take seconds, so the thread that
// writes the store must not call it. Throws ErrorKind::kBadInput for a suite that is not valid, or
// that needs more work than the limit.
void PrepareSuite(v1::Suite& suite);

// Takes back what PrepareSuite did, so that two submissions can be compared.
v1::Suite AsSubmitted(v1::Suite suite);

// The digest that every device must give, or an empty one.
Digest CommonAnswer(const v1::SuiteCase& suite_case);

// Computes the answers of a screen or a sweep, whether or not they ship in the binary.
std::vector<v1::Expectation> ComputeUnitAnswers(const v1::Case& spec);

}  // namespace reprofarm
