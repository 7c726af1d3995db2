// --temperature, --top-k, --top-p, --sampling-seed and --samples.
#pragma once

#include <cstdint>
#include <string>

#include "cli/flags/command.h"
#include "model/engine/generation.h"

namespace reprofarm {

class SamplingFlags {
 public:
  void Declare(Flags& flags);

  // Throws if a flag was given that greedy decoding would ignore.
  void Check() const;
  // Sets the request's sampling, and repeats each of its prompts once for each sample.
  void Apply(GenerationRequest& request) const;

 private:
  Sampling sampling_;
  int64_t samples_ = 1;
  std::string needs_temperature_;  // The name of such a flag, if one was given.
};

}  // namespace reprofarm
