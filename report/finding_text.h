// Findings and their explanations in words, for the terminal and the page alike.
#pragma once

#include <string>
#include <vector>

#include "proto/finding.pb.h"

namespace reprofarm {

// "gemm 1x2x3 bf16 and 4 more cases".
std::string CasesText(const v1::Finding& finding);

// "fails", "warning", "waived until ..." or "closed".
std::string FindingStatusText(const v1::Finding& finding);

// "a: wrong in 2 of 9 executions", for each device.
std::string RecurrenceText(const v1::Finding& finding);

// Which devices are cleared, and how far the others are with their soaks. Empty if there is nothing
// to say.
std::string ClearanceText(const v1::Finding& finding);
// Empty unless it is about a command's outputs.
std::string OutputsText(const v1::Finding& finding);

// "-0.0123456789 (bc4a4588)".
std::string ValueText(const v1::Value& value);

// Where the sides part, and who is wrong.
std::vector<std::string> ExplanationLines(const v1::Explanation& explanation);

// The device, its card and its environment.
std::vector<std::string> PartyLines(const v1::Party& party);

// With a heading as its first row.
std::vector<std::vector<std::string>> ElementTable(const v1::Explanation& explanation,
                                                   int most_rows);

// "2026-03-01T02:00:00Z by ada@node1: the reason".
std::string NoteText(const v1::Note& note);

}  // namespace reprofarm
