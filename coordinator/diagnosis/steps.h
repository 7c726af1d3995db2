// The steps by which one mismatch is narrowed down. These are pure functions.
//
//   1. The peer traces the case.
//   2. The suspect runs it until it differs, and sends the first operation's differing pieces.
//   3. The peer sends its own values for them.
//   4. Both send the inputs of the first differing elements, which are then computed again.
//      A command has no such step.
#pragma once

#include <optional>
#include <vector>

#include "proto/diagnosis.pb.h"
#include "proto/task.pb.h"

namespace reprofarm {

struct ProbeRequest {
  bool is_for_suspect = false;
  v1::Probe probe;
};

// Each returns the probes to send. The diagnosis is over once its explanation is no longer pending.
// The caller of BeginDiagnosis sets the sides, and the explanation's case and parties. If `kept`, a
// captured mismatch, has an operation's record, no probe is needed. With `prefers_peer` the probes
// go first all the same, and `kept` is used if they show nothing.
std::vector<ProbeRequest> BeginDiagnosis(const v1::Case& spec, internal::Diagnosis& diagnosis,
                                         const std::optional<v1::Kept>& kept, bool can_probe,
                                         bool prefers_peer = false);
std::vector<ProbeRequest> ContinueDiagnosis(const v1::Case& spec, internal::Diagnosis& diagnosis,
                                            const ProbeRequest& request,
                                            const v1::Outcome& outcome);

}  // namespace reprofarm
