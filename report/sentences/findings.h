// The summaries of findings, and the reasons why a suspect is cleared.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/format/quantities.h"
#include "base/text.h"
#include "proto/finding.pb.h"

namespace reprofarm::sentences {

// A summary that lacks the names of the blamed devices, which go between its two parts.
struct Summary {
  std::string Text(const std::set<std::string>& blamed, const std::string& group) const {
    return Cat(before, ListSome(blamed), after,
               group.empty() ? "" : Cat(" This is inside one group (", group, ")."));
  }

  std::string before;
  std::string after;
};

// Each of these is a `basis`, which shows the blamed devices to be wrong.
inline constexpr std::string_view kKnownAnswer = "The known answer is";
inline constexpr std::string_view kRecomputation = "The coordinator's own recomputation is";
inline constexpr std::string_view kBaseline = "The baseline is";
inline constexpr std::string_view kOtherWitnesses = "The other witnesses are";

inline std::string Disagreement(v1::FindingKind kind, const std::string& architecture) {
  if (kind == v1::FINDING_KIND_DEVICE_FAULT)
    return Cat("Devices of one ", architecture, " environment disagree.");
  if (kind == v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE)
    return Cat("On ", architecture, ", the bits follow the environment.");
  return "Architectures disagree, and each agrees with itself.";
}
inline Summary Wrong(std::string_view basis) { return {Cat(basis, " against "), "."}; }
inline Summary WrongAlike(std::string_view basis) {
  return {"The devices agree with each other. " + Wrong(basis).before, "."};
}
inline Summary Decided(v1::FindingKind kind, const std::string& architecture,
                       std::string_view basis) {
  return {Cat(Disagreement(kind, architecture), ' ', Wrong(basis).before), "."};
}
inline Summary Undecided(v1::FindingKind kind, const std::string& architecture) {
  return {Disagreement(kind, architecture) + " Nothing decides who is right."};
}
inline Summary OutsideTolerance(const std::string& first, const std::string& second,
                                const std::string& excess) {
  return {Cat(first, " and ", second, " differ by more than the tolerance: ", excess, '.')};
}
// This is appended to a summary. Each part is like "threads (4 against 8)".
inline std::string SettingsDiffer(const std::vector<std::string>& parts) {
  return parts.empty() ? "" : Cat(" The sides differ in ", ListSome(parts, 8), '.');
}
inline Summary Regressed(bool has_baseline) {
  return {Cat("The devices agree with each other, but not with the ",
              has_baseline ? "baseline." : "digest that an earlier recomputation upheld.")};
}
inline Summary RepeatsDiffer() { return {"Repeats of the same work gave different bits on ", "."}; }
inline Summary NeverRight() { return {"No execution gave the right bits on ", "."}; }
inline Summary VariationsDiffer(const std::string& first, const std::string& other) {
  return {"The variation changed the bits on ", Cat(": \"", first, "\" against \"", other, "\".")};
}
inline Summary UnstableProgram() {
  return {
      "The program differs from itself on every device that repeated it, so no device is blamed."};
}
inline Summary FailedSelfChecks(int64_t failed, int64_t launches) {
  return {Cat(failed, " of ", launches, " launches failed their own checksum on "), "."};
}

inline Summary StaleFiles() {
  return {"The model's files on ", " are not those that the submitter has."};
}
inline Summary InputsDiffer(bool is_command) {
  return {is_command
              ? "The command's argv and inputs, or the model that it recorded, were not the same."
              : "The inputs, as they lay in the devices' memory, were not the same."};
}
inline Summary WrongInputs(bool is_command) {
  return {InputsDiffer(is_command).before + " They were wrong, or changed, on ", "."};
}

inline Summary KeptFailing(int failures, const std::string& problem) {
  return {Cat("The case failed ", failures, " times on "),
          Cat(", and other devices finished it: ", problem, '.')};
}
inline Summary FrequentCrashes(int64_t crashes, int64_t tasks, const std::string& problem) {
  return {Cat(crashes, " of ", tasks, " tasks failed at first on "),
          Cat(", far more than on its peers: ", problem, '.')};
}

inline constexpr std::string_view kInEarlierRuns = "in earlier runs";
inline constexpr std::string_view kOnPeers = "on its peers";
inline Summary Slow(double microseconds, double usual, std::string_view where) {
  return {Cat("The case took ", FormatMicroseconds(microseconds), " on "),
          Cat(", against ", FormatMicroseconds(usual), ' ', where, '.')};
}

inline std::string ClearedByRun(int64_t run) { return Cat("run ", run, " did not show it"); }
inline std::string ClearedByChange(int64_t run) {
  return Cat("a changed environment agreed again in run ", run);
}

}  // namespace reprofarm::sentences
