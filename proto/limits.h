// The limits on messages, cases and suites, and the checks that names and numbers share.
#pragma once

#include <cstdint>
#include <string_view>

namespace reprofarm {

// The version of the protocol between an agent and the coordinator; see Hello in agent.proto.
inline constexpr int kProtocol = 1;
// The largest message that the coordinator accepts.
inline constexpr int kMaxRequestBytes = 16 << 20;

// The largest file of a user's own tensors, and the size of each chunk in which it travels.
inline constexpr int64_t kMaxUploadBytes = int64_t{1} << 30;
inline constexpr int64_t kChunkBytes = int64_t{4} << 20;

inline constexpr int64_t kMaxDimension = int64_t{1} << 30;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;
inline constexpr int64_t kMaxNewTokens = int64_t{1} << 20;
inline constexpr int64_t kMaxRepeats = 1'000'000;
inline constexpr int64_t kMaxSoakMilliseconds = int64_t{30} * 86'400'000;
// A soak is cut into slices that may be as short as a minute, and each begins with work.
inline constexpr int64_t kMaxPulseMilliseconds = 30'000;
inline constexpr int64_t kMaxThreads = 1024;
inline constexpr int64_t kMaxSuiteVariations = 10'000;  // Over all cases.
inline constexpr int64_t kMaxSuiteTokens = 2'000'000;   // Over all prompts.
inline constexpr int64_t kMaxStopTokens = 1024;
inline constexpr int64_t kMaxNameBytes = 128;
// The limit on prompts × new tokens for a transcript, which then takes at most 5 MiB.
inline constexpr int64_t kMaxTranscriptSteps = int64_t{1} << 18;

// These throw ErrorKind::kBadInput. `what` names the value in the message.
void CheckRange(std::string_view what, int64_t value, int64_t low, int64_t high);
void CheckName(std::string_view what, std::string_view name);
void CheckCommandName(std::string_view name);

}  // namespace reprofarm
