// The files of a coordinator's data folder, and backups of it.
#pragma once

#include <functional>

#include "base/system/files.h"
#include "proto/farm.pb.h"

namespace reprofarm {

// Creates the folder if it is missing, and locks it for as long as this lives. Throws
// ErrorKind::kInUse if another coordinator has it, and ErrorKind::kBadInput if it is on a network
// file system. The files that hold users' data or secrets are made private. A folder that exists
// already keeps its mode, since it may have other uses.
class DataFolder {
 public:
  explicit DataFolder(Path path);

  const Path& path() const { return path_; }
  Path DatabaseFile() const { return path_ / "farm.db"; }
  Path CredentialsFile(v1::Role role) const;

  // Whether this start is the first from a backup. It stays true for as long as this lives.
  bool is_restored() const { return is_restored_; }
  // Call it once the start has succeeded. It logs what a restore has undone, and makes the next
  // start an ordinary one.
  void FinishRestore() const;

  // Sends a snapshot of the database, the authority and the credentials. The folder must have room
  // for the snapshot. Safe from any thread; throws ErrorKind::kInUse while another is being sent.
  void SendBackup(const std::function<void(const v1::BackupPart&)>& send) const;

 private:
  Path path_;
  Descriptor lock_;
  bool is_restored_;
};

}  // namespace reprofarm
