// How far a model's results lie apart, in prompts and steps. None of it bears on a verdict.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "coordinator/verdict/evidence.h"

namespace reprofarm {

using TranscriptLookup = std::function<std::optional<v1::Transcript>(const Digest&)>;

// Whether `digest` is the one that an agent computes from this transcript.
bool IsTranscriptOf(const v1::Transcript& transcript, const Digest& digest);

// For each model case, an entry for each architecture with results in several variations, and then
// one for each variation with results on several architectures. One device stands for each
// architecture, so neither the entries nor the transcripts that are looked up grow with the
// fleet. A pure function, in which the order of the witnesses and of their results does not matter.
std::vector<v1::Drift> MeasureDrift(const Evidence& evidence, const TranscriptLookup& lookup);

}  // namespace reprofarm
