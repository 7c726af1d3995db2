// The phrases of a report that the terminal, JUnit and the page share.
#pragma once

#include <string>
#include <vector>

#include "proto/report.pb.h"

namespace reprofarm {

// The verdict, or "running" or "cancelled" for a run that is so and has not failed.
std::string StatusWord(v1::RunState state, v1::Verdict verdict);

// "3 of 3 cases matched, in 12 checked executions on 2 devices."
std::string CoverageText(const v1::Report& report);
// Those that failed, then the incomplete ones, then the rest, each in the suite's order.
std::vector<const v1::CaseReport*> CasesByGravity(const v1::Report& report);

std::string GapText(const v1::Gap& gap);

struct GapKind {
  std::string_view field;  // Of v1.Coverage.
  std::string_view title;
};
using GapList = google::protobuf::RepeatedPtrField<v1::Gap>;
// The gravest first.
std::vector<std::pair<GapKind, const GapList*>> GapsByKind(const v1::Coverage& coverage);

// The start of the digest, or "non-finite".
std::string DigestText(const std::string& digest);
inline std::string DigestText(const v1::Side& side) { return DigestText(side.digest()); }
// The median; empty if there is none.
std::string TimingText(const v1::Cell& cell);

// For a case whose groups differ: a sentence that says so, and a line for each of the first
// platforms, with its devices and its digests.
std::string GroupsHeading(const v1::CaseReport& case_report);
std::vector<std::string> GroupLines(const v1::CaseReport& case_report);

struct DriftTable {
  std::vector<std::string> heading;
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> notes;  // On what the rows leave out.
};

// It has no rows unless some differ or the report has a vendor's model case, and never more than a
// few screens of them.
DriftTable TabulateDrift(const v1::Report& report);

// "a=1, b=2", sorted.
std::string PairsText(const google::protobuf::Map<std::string, std::string>& pairs);

// "PASS".
std::string VerdictHeading(v1::Verdict verdict);

// ECC errors, throttling and sharing; empty if there were none.
std::string TroubleText(const v1::Conditions& conditions);

}  // namespace reprofarm
