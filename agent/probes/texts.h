// Adds readable text to the tokens of a probe's transcript.
#pragma once

#include "model/checkpoint/source.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// Decodes each continuation and the end of its prompt, up to about 1 MiB in all. It adds nothing if
// the model has no readable tokenizer.
void AddTexts(const ModelDescription& model, const v1::ModelCase& spec, v1::Transcript& transcript);

}  // namespace reprofarm
