// The phrases of a report that the terminal, JUnit and the page share.
#pragma once

#include <string>

#include "proto/report.pb.h"

namespace reprofarm {

// The verdict, or "running" or "cancelled" for a run that is so and has not failed.
std::string StatusWord(v1::RunState state, v1::Verdict verdict);

// "3 of 3 cases matched, in 12 checked executions on 2 devices."
std::string CoverageText(const v1::Report& report);
std::string GapText(const v1::Gap& gap);

// The start of the digest, or "non-finite".
std::string DigestText(const v1::Side& side);
// The median; empty if there is none.
std::string TimingText(const v1::Cell& cell);

// "a=1, b=2", sorted.
std::string PairsText(const google::protobuf::Map<std::string, std::string>& pairs);

}  // namespace reprofarm
