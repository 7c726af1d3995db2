// Findings and their explanations in words, for the terminal and the page alike.
#pragma once

#include <string>
#include <vector>

#include "proto/finding.pb.h"

namespace reprofarm {

// Such as "gemm 1x2x3 bf16 and 4 more cases".
std::string CasesText(const v1::Finding& finding);

// "fails", "warning", "waived until ..." or "closed".
std::string FindingStatusText(const v1::Finding& finding);

// Puts the failing findings first, then the other open ones, then the closed ones, each in the
// order that they had.
std::vector<v1::Finding> ByUrgency(std::vector<v1::Finding> findings);

// Such as "Wrong: a in 2 of 9 executions.", with a part for each device.
std::string RecurrenceText(const v1::Finding& finding);

// Which devices are cleared, and how far the others are with their soaks. Empty if there is nothing
// to say.
std::string ClearanceText(const v1::Finding& finding);
// Say how many of a command's outputs differ, and by how much. Any other finding has none.
std::vector<std::string> OutputsLines(const v1::Finding& finding);

// A number and its bits, such as "-0.0123456789 (bc4a4588)".
std::string ValueText(const v1::Value& value);

// Says where the sides first differ, and who is wrong.
std::vector<std::string> ExplanationLines(const v1::Explanation& explanation);

// Whether both sides are launches of one device in one variation, so that there is no other peer.
bool IsOwnPeer(const v1::Explanation& explanation);
inline constexpr const char* kOwnPeerText =
    "None. The suspect is compared with another launch of its own.";
// What the second side's values are called: "peer" or "other launch".
const char* PeerWord(const v1::Explanation& explanation);

// The device, its card and its environment.
std::vector<std::string> PartyLines(const v1::Party& party);

// The first differing elements, with a heading as the first row.
std::vector<std::vector<std::string>> ElementTable(const v1::Explanation& explanation,
                                                   int most_rows);

// Such as "2026-03-01T02:00:00Z by ada@node1: the reason".
std::string NoteText(const v1::Note& note);

}  // namespace reprofarm
