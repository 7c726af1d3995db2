// The SHA-256 of large files, remembered across tasks and processes.
#pragma once

#include <cstddef>

#include "base/crypto.h"
#include "base/format/quantities.h"
#include "base/progress.h"
#include "base/system/files.h"

namespace reprofarm {

// The settings of a cache of hashes. Any number of threads and processes may share one. A cache
// that is damaged or cannot be written only costs time.
struct HashCache {
  Path folder;  // Empty to remember nothing.
  // A hash is cached only if the file had been unchanged this long, because a second write within
  // one tick of the file system's clock leaves its times as they were. The coarsest tick is 2 s.
  Duration rest = std::chrono::seconds(3);
  // Beyond this many entries, the least recently used are removed.
  size_t max_entries = 4096;

  // Returns the cache in reprofarm/hashes under $XDG_CACHE_HOME or ~/.cache.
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
