// From a model's name to its folder.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/model/source.h"
#include "base/files.h"

namespace reprofarm {

// Where the Hugging Face tools keep downloads, by their own environment variables.
Path HubCacheFolder();

// The checkpoint folders for `model` inside `roots`, best first, and never one outside them. For a
// hub name or path a/b/c, a root may hold a/b/c, b/c or c, may be c itself, or may be a hub cache.
std::vector<Path> FindCheckpoints(const std::string& model, const std::vector<Path>& roots);

struct NamedModel {
  std::string name;  // What agents look for: the absolute path if the user gave a folder.
  Path root;         // Where FindCheckpoints finds it by that name; empty for a seeded model.
  std::unique_ptr<ModelSource> source;
};

// Opens what a user named: `seeded:SHAPE`, a folder (relative to `base` or else to the working
// folder), or a hub name that has been downloaded into `roots` or the hub cache.
NamedModel OpenNamedModel(const std::string& model, uint64_t seed, const Path& base,
                          std::vector<Path> roots);

}  // namespace reprofarm
