// The subjects of findings. These are keys and not wording: users' databases store them, and
// findings and waivers are matched by them. They must never change, and they are never parsed.
#pragma once

#include <set>
#include <string>

#include "base/text.h"
#include "coordinator/verdict/device_results.h"

namespace reprofarm {

// Each of these is followed by a card.
inline constexpr std::string_view kBitsOf = "bits of ";
inline constexpr std::string_view kErrorsOf = "errors of ";
inline constexpr std::string_view kFilesOf = "files of ";
inline constexpr std::string_view kInputsOf = "inputs of ";
inline constexpr std::string_view kReportsOf = "reports of ";
inline constexpr std::string_view kSpeedOf = "speed of ";

inline std::set<std::string> CardSubjects(std::string_view prefix, const ResultsList& devices) {
  std::set<std::string> subjects;
  for (const std::string& card : CardsOf(devices)) subjects.insert(Cat(prefix, card));
  return subjects;
}

// The subject of a fault that the device shares with others of its environment or architecture.
inline std::string SharedSubject(v1::FindingKind kind, const DeviceResults& results) {
  const std::string& architecture = results.witness->architecture;
  if (kind == v1::FINDING_KIND_ENVIRONMENT_DIVERGENCE)
    return Cat("environment ", std::get<0>(results.environment), " of ", architecture);
  const bool varies = kind == v1::FINDING_KIND_VARIATION_DIVERGENCE;
  return Cat(varies ? "variations on " : "architecture ", architecture);
}

inline std::set<std::string> InDoubt(const std::set<std::string>& subjects) {
  std::set<std::string> doubted;
  for (const std::string& subject : subjects) doubted.insert("doubt on " + subject);
  return doubted;
}

inline std::string BaselineSubject(const std::string& name) { return "baseline of " + name; }
inline constexpr auto kProgramSubject = "the program";
inline constexpr auto kToleranceSubject = "the tolerance";

// A scope goes before each subject of a symptom in a vendor's outputs, or in a user's program.
inline constexpr std::string_view kLibraryScope = "library: ";
inline std::string CommandScope(const std::string& name) { return Cat("command ", name, ": "); }

}  // namespace reprofarm
