// Finds checkpoints on disk.
#pragma once

#include <string>
#include <vector>

#include "base/system/files.h"

namespace reprofarm {

// The folder where the Hugging Face tools keep downloads, as their environment variables set it.
Path HubCacheFolder();

// The checkpoint folders for `model` inside `roots`, and never one outside them. For a hub name or
// path a/b/c, a root may hold a/b/c, b/c or c, may be c itself, or may be a hub cache. Of a cache's
// snapshots, that of `revision` comes first. A folder with only an adapter counts too.
std::vector<Path> FindCheckpoints(const std::string& model, const std::vector<Path>& roots,
                                  const std::string& revision);

// Whether a folder is a snapshot in a hub cache: any, or that of the given branch, tag or commit.
bool IsSnapshot(const Path& folder);
bool IsSnapshotOf(const Path& folder, const std::string& revision);

// Whether the folder is a snapshot, and its cache has a note that the commit lacks this file.
bool IsNotedAbsent(const Path& folder, const std::string& file_name);

// Whether the folder has an adapter and no base. A snapshot whose base's weights have merely not
// been downloaded does have a base.
bool HoldsOnlyAdapter(const Path& folder);

// Returns the absolute path, with no "." or ".." parts and no trailing slash.
Path TidyPath(const Path& path);

}  // namespace reprofarm
