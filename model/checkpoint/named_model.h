// Opens a model by the name that a user gave, and downloads what is missing.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/checkpoint/source.h"

namespace reprofarm {

// A name is `seeded:SHAPE`, a folder, or a hub name with an optional @REVISION.
struct ModelQuery {
  std::string name;
  uint64_t seed = 0;
  Path base = ".";          // A folder is relative to this, or else to the working folder.
  std::vector<Path> roots;  // A hub name is looked for here, and then in the hub cache.
  bool needs_weights = true;
  bool needs_tokenizer = false;
  bool needs_chat_files = false;  // A snapshot that lacks them is completed if the hub answers.
  Progress progress = NoProgress;
};

struct NamedModel {
  std::string name;    // What agents look for: a hub name alone, or a folder's absolute path.
  std::string commit;  // Empty unless it is a snapshot from the hub.
  Path root;           // Where FindCheckpoints finds it by that name; empty for a seeded model.
  Path base_root;      // The same for the base of an adapter that lies apart from it, or empty.
  Path folder;         // Holds its tokenizer and chat files; empty for a seeded model.
  std::shared_ptr<const ModelDescription> description;
  std::shared_ptr<const ModelSource> source;  // May be null if the weights were not needed.
};

// The hub is asked only if something is missing, so a name keeps its snapshot until the next pull.
NamedModel OpenNamedModel(const ModelQuery& query);

}  // namespace reprofarm
