// Turns a suite's TOML into the message that is submitted. docs/suites.md describes the format.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "base/progress.h"
#include "base/system/files.h"
#include "proto/suite.pb.h"

namespace reprofarm {

struct LoadedSuite {
  v1::Suite suite;
  std::vector<Path> model_roots;        // The folders in which local agents find its checkpoints.
  std::map<Digest, Path> tensor_files;  // To be uploaded, by hash.
};

struct ModelLookup {
  std::vector<Path> roots;  // Looked in before the hub cache.
  // Without this, only a missing model's config, tokenizer and hashes are downloaded.
  bool needs_weights = false;
  Progress progress = NoProgress;
};

// Multiplies out lists, tokenizes prompts and pins each model's content hash. Where there is no
// such file, `path` may name a built-in suite; an empty one means "quick". Throws
// ErrorKind::kBadInput with the file, the line and the cause.
LoadedSuite LoadSuite(const Path& path, const ModelLookup& lookup);

}  // namespace reprofarm
