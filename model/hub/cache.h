// One repository in a hub cache, laid out as huggingface_hub does it:
//
//   models--ORG--NAME/blobs/ETAG              a file's contents
//   models--ORG--NAME/blobs/ETAG.incomplete   the start of them
//   models--ORG--NAME/snapshots/COMMIT/FILE   a relative link to the blob
//   models--ORG--NAME/refs/REVISION           the commit
//   models--ORG--NAME/.no_exist/COMMIT/FILE   empty: the commit has no such file
//   .locks/models--ORG--NAME/ETAG.lock        held with flock by whoever writes the blob
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/progress.h"
#include "base/system/files.h"
#include "model/hub/hub_file.h"

namespace reprofarm {

// This class creates folders only when it writes, so a complete cache may be read-only. Callers
// must ensure that no name leads outside the cache. A failure to write throws ErrorKind::kBadInput.
class RepositoryCache {
 public:
  RepositoryCache(const Path& root, const std::string& repository);

  const Path& root() const { return root_; }
  Path Snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path Blob(const HubFile& file) const { return folder_ / "blobs" / file.etag; }
  Path Incomplete(const HubFile& file) const { return Blob(file) += ".incomplete"; }

  // The commit that `revision` stood for at the last download.
  std::optional<std::string> ReadRef(const std::string& revision) const;
  void WriteRef(const std::string& revision, const std::string& commit) const;
  // Records a missing file, so that huggingface_hub need not ask. Does nothing if it cannot write.
  void NoteAbsent(const std::string& commit, const std::string& file_name) const;
  bool HasSafetensors(const std::string& commit) const;

  // Whether the snapshot has the file, and its contents have the right hash.
  bool Holds(const HubFile& file, const Progress& progress) const;
  // Throws if the disk has no room for what is missing of these files.
  void CheckRoom(std::span<const HubFile> files) const;
  // Puts the file into its snapshot. Unless a blob with the right hash exists, it calls
  // `write_blob` while it holds the blob's lock.
  void Store(const HubFile& file, const std::function<void()>& write_blob,
             const Progress& progress) const;

 private:
  // Like Holds, for a caller without the lock. Returns false if the blob is replaced meanwhile.
  bool HoldsWithoutLock(const HubFile& file, const Progress& progress) const;
  Descriptor Lock(const std::string& name, const std::function<void()>& while_waiting) const;
  void Link(const HubFile& file) const;

  Path root_;
  Path folder_;
};

}  // namespace reprofarm
