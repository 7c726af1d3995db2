// Where checkpoints lie on disk.
#pragma once

#include <string>
#include <vector>

#include "base/system/files.h"

namespace reprofarm {

// Where the Hugging Face tools keep downloads, by their own environment variables.
Path HubCacheFolder();

// The checkpoint folders for `model` inside `roots`, and never one outside them. For a hub name or
// path a/b/c, a root may hold a/b/c, b/c or c, may be c itself, or may be a hub cache. Of a cache's
// snapshots, that of `revision` comes first.
std::vector<Path> FindCheckpoints(const std::string& model, const std::vector<Path>& roots,
                                  const std::string& revision);

// Whether a folder is a snapshot in a hub cache, and whether it is that of a branch, tag or commit.
bool IsSnapshot(const Path& folder);
bool IsSnapshotOf(const Path& folder, const std::string& revision);

// Absolute, with no dots and no slash at the end.
Path TidyPath(const Path& path);

}  // namespace reprofarm
