// The gaps in a run's coverage, as every form of a report lists them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "proto/report.pb.h"

namespace reprofarm {

struct GapKind {
  std::string_view field;  // The name of a field of v1.Coverage.
  std::string_view title;
};
using GapList = google::protobuf::RepeatedPtrField<v1::Gap>;

// The coverage's lists of gaps, the most serious first.
std::vector<std::pair<GapKind, const GapList*>> GapsByKind(const v1::Coverage& coverage);

// The devices that have a gap for one reason. They share a line, so that a rack that is down does
// not crowd out the one card with a reason of its own.
struct SharedGap {
  std::string reason;
  google::protobuf::RepeatedPtrField<std::string> devices;
  std::vector<std::string> cases;  // Those that any of the devices lacks.
  std::vector<std::string> log;    // That of the first device.
};

// The reasons keep the order in which they first appear.
std::vector<SharedGap> GroupByReason(const GapList& gaps);

// Such as "5 cases: a, b and 3 more"; empty if the gap names no case.
std::string GapCasesText(const SharedGap& gap);
// Such as "a, b: its agent is not connected (1 case: c)".
std::string GapText(const SharedGap& gap, int64_t most_names = 8);

}  // namespace reprofarm
