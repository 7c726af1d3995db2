// How far the outputs of a command lie apart, from the values that their transcripts carry. These
// are pure functions.
#pragma once

#include <optional>
#include <string>

#include "proto/finding.pb.h"

namespace reprofarm {

// Sets the changes' `magnitudes` and `text`.
void MeasureOutputs(const v1::Transcript& first, const v1::Transcript& second,
                    v1::OutputChanges& changes);

// Whether the transcript has every value that a tolerance applies to.
bool HasAllValues(const v1::Transcript& transcript);

// Describes the first output that differs by more than the tolerance, if one does. Both transcripts
// have all their values.
std::optional<std::string> FindExcess(const v1::Transcript& first, const v1::Transcript& second,
                                      const v1::Tolerance& tolerance);

}  // namespace reprofarm
