// The words for what screens and sweeps find and reach, and for what a card itself reports.
#pragma once

#include <string>
#include <vector>

#include "proto/hardware.pb.h"
#include "proto/task.pb.h"
#include "report/sentences/findings.h"

namespace reprofarm::sentences {

// "SM 17 in tensor-bf16 (band 3)", or "memory offset 4096 (bit 5, pattern)". A CPU has cores
// for SMs.
std::vector<std::string> LocationTexts(const v1::Locations& locations, bool is_gpu);

// The faults that a card reported, such as "Xid 48".
std::vector<std::string> ReportedFaults(const v1::Conditions& conditions);

// "132 of 132 SMs, in 14 units; a sweep of 70.9 GiB, 89.0% of its memory".
std::string ReachText(const v1::Reach& reach);
// "70.9 GiB, 89.0% of its memory", or only the size if the memory is the host's.
std::string SweepText(const v1::SweepReach& sweep);

inline Summary CardReported(const v1::Conditions& conditions) {
  return {"The card of ", Cat(" reported ", Join(ReportedFaults(conditions), ", "), '.')};
}
inline Summary FailedScreens(int64_t failed, int64_t launches, bool is_gpu) {
  return {Cat("In ", failed, " of ", launches, " launches, the ", is_gpu ? "SMs" : "cores", " of "),
          " differed from each other."};
}
inline Summary FailedSweeps(int64_t failed, int64_t sweeps) {
  return {Cat("In ", failed, " of ", sweeps, " sweeps, the memory of "),
          " did not hold what was written."};
}
// This is appended to a summary.
inline std::string WrongAt(const std::string& device, const std::vector<std::string>& locations) {
  return Cat(" Wrong on ", device, ": ", ListSome(locations, 4), '.');
}

// These are the reasons why a result checked less than usual.
inline std::string SmallSweep(const v1::SweepReach& sweep) {
  return Cat(sweep.was_held() ? "other work holds the card" : "little of its memory may be used",
             ", so the sweep took only ", SweepText(sweep));
}
inline std::string MissedAGuess(const std::string& architecture) {
  return Cat("it differs from the model of ", architecture,
             ", which was not confirmed on hardware for such values; that blames nobody, and its "
             "peers decide");
}

}  // namespace reprofarm::sentences
