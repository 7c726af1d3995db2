// Finds the exact weights that a case pins, within what the agent's own flags allow.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/checkpoint/source.h"
#include "proto/suite.pb.h"

namespace reprofarm {

struct ModelAccess {
  std::vector<Path> roots;  // The only folders that are read.
  // Shell patterns of the hub names that may be downloaded, into the first root.
  std::vector<std::string> pull_patterns;
};

struct PinnedModel {
  std::unique_ptr<ModelSource> source;  // Null if every copy that was found has other contents.
  Digest found_hash;                    // In that case, the content hash of one such copy.
};

// Throws ErrorKind::kNotFound, with the cause, if there is no readable copy at all.
PinnedModel FindPinnedModel(const v1::ModelCase& model, const ModelAccess& access,
                            const Progress& progress);

}  // namespace reprofarm
