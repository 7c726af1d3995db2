#pragma once

#include "model/checkpoint/source.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// Spells out a probe's prompts and continuations, as far as 1 MiB goes. It adds nothing where the
// model has no tokenizer that can be read.
void AddTexts(const ModelDescription& model, const v1::ModelCase& spec, v1::Transcript& transcript);

}  // namespace reprofarm
