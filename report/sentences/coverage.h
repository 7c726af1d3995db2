// Why a run, a comparison of two runs or a measure of drift covers less than was asked.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "proto/enum_words.h"
#include "proto/limits.h"
#include "proto/report.pb.h"

namespace reprofarm::sentences {

// These are shortfalls of cases. OfCases completes each with the cases that have it.
inline constexpr auto kNoneFinished = "no device finished";
inline constexpr auto kOneProcessor =
    "the back ends of one processor are one witness, and there is no baseline, for";
inline constexpr auto kNoWitnessInGroups =
    "no device had a second witness in its group, in every variation, for";
inline constexpr auto kTooFewAgreed = "too few devices agreed on";
inline constexpr auto kFaultyWitness =
    "a card with an open, proved fault is no witness, which leaves too few for";
inline constexpr auto kNoSecondCard =
    "slices of one card, and quarantined cards, are no second witness for";
inline constexpr auto kOneWitness =
    "one witness is too few, and there is no known answer or baseline, for";
inline constexpr auto kNoRightSample =
    "no device gave the sample that the coordinator computed for";
inline constexpr auto kLacksValues =
    "a tolerance takes outputs of 8 MiB at most, from agents that send their values, which was not "
    "so for";
inline constexpr auto kLacksBaseline = "the suite requires a baseline, and none is approved for";
inline std::string LacksDevices(int64_t required, int64_t counted, std::string_view did) {
  return Cat("the suite requires ", Count(required, "device"), ", and ", counted, ' ', did);
}
inline std::string LacksArchitecture(const std::string& architecture, std::string_view did) {
  return Cat("the suite requires ", architecture, ", and no such device ", did);
}
inline std::string OfCases(const std::string& shortfall, const std::vector<std::string>& cases) {
  return Cat(shortfall, ' ', Count(std::ssize(cases), "case"), ": ", ListSome(cases, 3));
}

// These are the values of `did`.
inline constexpr auto kFinished = "finished";
inline constexpr auto kAgreed = "agreed on";
inline constexpr auto kHadSecondWitness = "had a second witness for";

// These are shortfalls of devices, which OfDevices completes.
inline constexpr auto kLeftCasesUndone = "left cases undone";
inline constexpr auto kWentUnchecked =
    "gave results that no second device of the same group checked";
inline std::string OfDevices(std::string_view shortfall, const std::set<std::string>& devices,
                             int roster_size) {
  return Cat(devices.size(), " of ", Count(roster_size, "device"), ' ', shortfall, ": ",
             ListSome(devices));
}

// These are shortfalls of a whole run.
inline constexpr auto kCancelled = "the run was cancelled";
inline constexpr auto kEmptyRoster =
    "no device is on the roster; start an agent that the suite selects";
inline constexpr auto kNoCaseApplies = "no device of the roster has the hardware for any case";
inline constexpr auto kAllCarriedOver = "no device finished a case in this run";

// These are the reasons of a run's gaps. Each follows the name of a device.
inline constexpr auto kAboveCostCap = "above its cost cap; raise it with --cost-cap";
inline constexpr auto kCapped = "capped by --cost-cap";
inline constexpr auto kUnitOfGpus = "only a GPU has that unit";
inline constexpr auto kLacksType = "its tensor cores lack that type";
inline constexpr auto kRunsOlderCode =
    "its driver compiles the kernels from PTX for sm_75, which has other tensor instructions";
inline constexpr auto kOnceAgentLeft = "its --once agent left";
inline constexpr auto kAgentLeftMidTask = "its agent left with a task in hand";
inline constexpr auto kNotConnected = "its agent is not connected";
inline constexpr auto kNotFinishedYet = "not finished yet";
inline constexpr auto kRunEndedFirst = "the run ended first";
inline std::string NeedsGpu(const std::string& arithmetic) { return arithmetic + " needs a GPU"; }
inline std::string CarriedFrom(int64_t run) { return Cat("its results of run ", run); }
inline std::string OutOfService(v1::DeviceState state) { return "it was " + Word(state); }
inline std::string LeftService(v1::DeviceState state) { return Word(state) + " during the run"; }
inline std::string AloneOn(const std::string& platform) {
  return "no second witness with " + platform;
}
inline std::string ProvedFaulty(const std::set<std::string>& findings) {
  return Cat("finding ", ListSome(findings), " proved it faulty, so it was no witness");
}

// These are the gaps and shortfalls of a comparison of two runs.
inline constexpr auto kAbsentFromFirst = "it gave no result in the first run";
inline constexpr auto kAbsentFromSecond = "it gave no result in the second run";
inline constexpr auto kUnfinishedInFirst = "it did not finish these in the first run";
inline constexpr auto kUnfinishedInSecond = "it did not finish these in the second run";
inline constexpr auto kNothingInCommon = "the runs have no result in common";
inline std::string StillRunning(int64_t run) { return Cat("run ", run, " is still running"); }
inline std::string Incomplete(int64_t run) { return Cat("run ", run, " is incomplete"); }

// These say why a measure of drift has no detail.
inline constexpr auto kTokensMissing = "a result came without its tokens";
inline std::string TooLargeForDetail() {
  return Cat("the case is too large to compare in detail; keep prompts × new_tokens within ",
             kMaxTranscriptSteps);
}

}  // namespace reprofarm::sentences
