// The SHA-256 of large files, remembered across tasks and processes.
#pragma once

#include <cstddef>

#include "base/crypto.h"
#include "base/format/quantities.h"
#include "base/progress.h"
#include "base/system/files.h"

namespace reprofarm {

// Any number of threads and processes may share a cache. One that is damaged or cannot be written
// only costs time.
struct HashCache {
  Path folder;  // Empty to remember nothing.
  // A second write within one tick of the file system's clock leaves a file's times as they were,
  // so only the hash of a file that had rested this long is remembered. The coarsest tick is 2 s.
  Duration rest = std::chrono::seconds(3);
  // Beyond this many, the entries that were used longest ago go.
  size_t max_entries = 4096;

  // reprofarm/hashes in $XDG_CACHE_HOME or ~/.cache.
  static HashCache OfUser();
};

// Reads the file unless the cache has a hash for its resolved path and its Version(). `progress`
// counts this file's bytes, and is not called if none are read. Throws ErrorKind::kBadInput if the
// file changes meanwhile.
Digest CachedFileHash(const InputFile& file, const Progress& progress,
                      const HashCache& cache = HashCache::OfUser());

// Adds the whole file to `hasher`.
void HashContents(const InputFile& file, Hasher& hasher, const Progress& progress);

}  // namespace reprofarm
