// The phrases of a report that the terminal, JUnit and the page share.
#pragma once

#include <string>
#include <vector>

#include "proto/report.pb.h"
#include "proto/sides.h"

namespace reprofarm {

// The verdict, or "running" or "cancelled" for a run that is so and has not failed.
std::string StatusWord(v1::RunState state, v1::Verdict verdict);

// Such as "3 of 3 cases matched, in 12 checked executions on 2 devices." It starts with the blamed
// devices, if there are any.
std::string CoverageText(const v1::Report& report);
// The cases that failed, then the incomplete ones, then the rest, each in the suite's order.
std::vector<const v1::CaseReport*> CasesBySeverity(const v1::Report& report);

// The start of the digest, "non-finite" or "failed self-check".
std::string DigestText(const std::string& digest);
inline std::string DigestText(const v1::Side& side) { return DigestText(ShownDigest(side)); }
// The cell's median time; empty if it has none.
std::string TimingText(const v1::Cell& cell);

// For a case whose groups differ: a sentence that says so, and a line for each of the first
// platforms, with its devices and its digests.
std::string GroupsHeading(const v1::CaseReport& case_report);
std::vector<std::string> GroupLines(const v1::CaseReport& case_report);

struct DriftTable {
  std::vector<std::string> heading;
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> notes;  // They say what the rows leave out.
};

// The table is empty unless some results differ or the report has a vendor's model case. It never
// has more than a few screens of rows.
DriftTable TabulateDrift(const v1::Report& report);

// The pairs in sorted order, such as "a=1, b=2".
std::string PairsText(const google::protobuf::Map<std::string, std::string>& pairs);

// The verdict in capitals, such as "PASS".
std::string VerdictHeading(v1::Verdict verdict);

// ECC errors, throttling and sharing; empty if there were none.
std::string TroubleText(const v1::Conditions& conditions);

}  // namespace reprofarm
