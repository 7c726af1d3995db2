// Answers the probes of probe.proto from a command's outputs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/programs/output_files.h"

namespace reprofarm {

struct WrittenOutputs {
  std::vector<OutputSlice> slices;
  v1::Transcript transcript;
  std::string nan_output;  // The first output that holds a NaN; empty if none does.
};

// `execute` runs the command. The files that it returns must last until its next call.
v1::ProbeResult ProbeOutputs(const v1::Probe& probe,
                             const std::function<WrittenOutputs()>& execute);

}  // namespace reprofarm
