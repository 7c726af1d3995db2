// The summaries of explanations.
#pragma once

#include <string>

#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/finding.pb.h"

namespace reprofarm::sentences {

// These say why no differing operation was found.
inline constexpr auto kNoDeviceToRerun = "No device was there to run it again.";
inline constexpr auto kRerunsCutShort =
    "The run ended, or a side left, before the reruns were done.";
inline constexpr auto kNoOperationDiffered =
    "The digests differed again, though no operation's output did. Suspect the choice of tokens, "
    "or the copy from the device to its host.";
inline std::string RerunFailed(const std::string& device, const std::string& problem) {
  return Cat(device, " could not run it again: ", problem, '.');
}
inline std::string DidNotRecur(int64_t tries) {
  return Cat("It did not recur in ", Count(tries, "more execution"), '.');
}

// This is appended to another summary.
inline constexpr auto kFromCapturedMismatch =
    " This is what the worker kept when a repeat differed from its first, here called the peer. "
    "An earlier operation may be the cause.";

// These say why there is no ruling.
inline constexpr auto kCannotComputeCommand =
    "The coordinator cannot compute a command's outputs, so it makes no ruling.";
inline constexpr auto kRecordMissing =
    "The operation's inputs were too large to send, or a side failed to, so nothing was computed "
    "again.";
inline constexpr auto kRecordsDiffer =
    "The sides gave this operation different inputs, though all earlier outputs agree. Suspect the "
    "weights or the KV cache in one side's memory.";
inline constexpr auto kNoPromisedBits =
    "Both sides had the same inputs. A vendor's product promises no particular bits, so neither is "
    "wrong; the reference is that of ordered arithmetic.";
inline constexpr auto kRuleNotConfirmed =
    "Both sides had the same inputs. The reference follows a rule for these tensor cores that was "
    "not confirmed on hardware for such values, so it blames neither.";
inline std::string BadRecord(std::string_view error) {
  return Cat("Nothing was computed again, as ", error, '.');
}

// These say what the operators that `record` saw have to do with a difference.
inline std::string OperatorDiffered(const std::string& name) {
  return Cat("Same inputs, different output: ", name, '.');
}
inline std::string DifferenceCameIn(const std::string& name) {
  return Cat("The difference came in: ", name, " got other inputs, which no recorded operator ",
             "made. Suspect a buffer, a cache or a tensor from outside the model.");
}
inline std::string NoOperatorDiffered(const std::string& entry) {
  return Cat("No operator that record sees made the difference in ", entry,
             ". It came in from outside, or from a custom kernel or the backward pass.");
}

// These say how two groups miss a tolerance.
inline std::string MustBeEqual(const std::string& output) {
  return output + " differs, and is not floats of one type and shape on both sides";
}
inline std::string PastTolerance(const std::string& output, int64_t element, double first,
                                 double second) {
  return Cat("element ", element, " of ", output, " is ", Significant(first, 9), " against ",
             Significant(second, 9));
}

// This stands for the type of an output that a side lacks.
inline constexpr auto kMissingOutput = "missing";
inline std::string TypesDiffer(const v1::Explanation& explanation, const std::string& suspect_type,
                               const std::string& peer_type) {
  return Cat("First difference: ", explanation.output().name(), " is ", suspect_type, " on ",
             explanation.suspect().device(), ", and ", peer_type, " on ",
             explanation.peer().device(), '.');
}

inline std::string Ruling(const v1::Explanation& explanation, int64_t elements) {
  const std::string& suspect = explanation.suspect().device();
  const std::string& peer = explanation.peer().device();
  const std::string computed = Cat("The coordinator computed ", Count(elements, "element"),
                                   " again from the operation's inputs: ");
  if (explanation.ruling() == v1::RULING_BOTH_ARE_WRONG) return computed + "both sides are wrong.";
  if (suspect == peer)
    return Cat(computed, suspect,
               " gave two results for those inputs, and the first one shown is wrong.");
  return Cat(computed, suspect, " is wrong, and ", peer, " is right.");
}

}  // namespace reprofarm::sentences
