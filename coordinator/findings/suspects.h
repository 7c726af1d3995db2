// What can be read off a finding and its suspects, in a run's report or in the list of findings.
#pragma once

#include <cstdint>
#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// An input mismatch gives TOPIC_INPUTS; the caller must tell a stale model's files from that.
v1::Topic TopicOf(v1::FindingKind kind);

// Whether the two are about the same thing: the outputs of our arithmetics, those of a vendor's
// library, the errors of one command, and so on. Only such findings can be joined.
bool HaveSameTopicAndScope(const v1::Finding& first, const v1::Finding& second);

// Returns null if the finding is not about that device.
const v1::Suspect* FindSuspect(const v1::Finding& finding, const std::string& device_id);

// How many right executions in a row would show a fault of this rate 999 times in 1,000.
int64_t CleanExecutionsNeeded(int64_t wrong, int64_t executions);

inline bool HasPassedItsSoak(const v1::Suspect& suspect) {
  return suspect.clean_executions() >= suspect.clean_executions_needed();
}

// Merges two records of one device. The result is `later`, with the flags of both, and with
// whichever case needs more clean executions.
v1::Suspect CombineSuspects(const v1::Suspect& earlier, v1::Suspect later);

// Binds the waiver to all that the finding is about now.
void BindWaiver(const v1::Finding& finding, v1::Waiver& waiver);

// Whether the waiver of `waived` was given for all that `shown` is about. Its date is not looked
// at.
bool WaiverCovers(const v1::Finding& waived, const v1::Finding& shown);

}  // namespace reprofarm
