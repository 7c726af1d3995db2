#include "coordinator/server/data_folder.h"

#include "base/crypto.h"
#include "base/error.h"
#include "base/log.h"
#include "base/system/mounts.h"
#include "coordinator/store/clock.h"
#include "coordinator/store/database.h"
#include "coordinator/store/store.h"
#include "proto/enum_words.h"
#include "proto/limits.h"
#include "report/json.h"

namespace reprofarm {
namespace {

constexpr const char* kSnapshotFolder = "snapshot";
// Only a backup has this file, which holds the time at which it was taken.
constexpr const char* kBackupMarker = "backup-time";

// A network file system is refused before the lock is taken, since it may have no locks.
Descriptor Claim(const Path& folder) {
  Path existing = std::filesystem::absolute(folder);
  while (!Exists(existing) && existing.has_relative_path()) existing = existing.parent_path();
  if (const std::string type = NetworkFileSystemOf(existing); !type.empty()) {
    throw BadInput(folder.string(), ": is on a network file system (", type,
                   "), where SQLite can lose results; choose a --data folder on a local disk");
  }
  return LockFolder(folder, "coordinator");
}

void SendFile(const InputFile& file, const std::function<void(const v1::BackupPart&)>& send) {
  Sha256 hash;
  v1::BackupPart part;
  part.set_file(file.path().filename().string());
  for (int64_t offset = 0; part.hash().empty(); offset += kChunkBytes) {
    part.set_data(file.Read(offset, std::min(kChunkBytes, file.size() - offset)));
    hash.Add(part.data());
    if (offset + kChunkBytes >= file.size()) part.set_hash(hash.Finish());
    send(part);
  }
}

}  // namespace

DataFolder::DataFolder(Path path)
    : path_(std::move(path)), lock_(Claim(path_)), is_restored_(Exists(path_ / kBackupMarker)) {
  std::error_code ignored;  // A crash may have left a snapshot behind.
  std::filesystem::remove_all(path_ / kSnapshotFolder, ignored);

  // SQLite gives its -wal and -shm files the mode of the database.
  if (!Exists(DatabaseFile())) WriteFile(DatabaseFile(), {}, Access::kOwner);
  MakePrivate(DatabaseFile());
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    const std::string name = entry.path().filename().string();
    const bool is_sensitive = name.starts_with(DatabaseFile().filename().string()) ||
                              name == "ca.key" || name.ends_with(".credentials");
    if (is_sensitive && !entry.is_symlink()) MakePrivate(entry.path());
  }
}

void DataFolder::FinishRestore() const {
  if (!is_restored_) return;
  constexpr int64_t kMaxMarkerBytes = 100;
  const std::string taken = ReadFile(path_ / kBackupMarker, kMaxMarkerBytes);
  LogWarning("restored from a backup of ", taken.substr(0, taken.find('\n')),
             ": tokens revoked since then are valid again, and cards quarantined, drained or "
             "retired since then are back in service. Later findings, waivers and baselines are "
             "gone. Follow \"After a restore\" in the manual's operations.md");
  std::filesystem::remove(path_ / kBackupMarker);
}

Path DataFolder::CredentialsFile(v1::Role role) const {
  return path_ / Cat(Word(role), ".credentials");
}

void DataFolder::SendBackup(const std::function<void(const v1::BackupPart&)>& send) const {
  const Descriptor lock = LockFolder(path_ / kSnapshotFolder, "backup");
  const Path snapshot = path_ / kSnapshotFolder / DatabaseFile().filename();
  v1::BackupPart marker;
  marker.set_file(kBackupMarker);
  marker.set_data(Cat(TimeText(ToTimestamp(WallClock())), '\n'));
  marker.set_hash(Sha256::Of(marker.data()));
  Database(DatabaseFile(), Database::Mode::kReader).CopyTo(snapshot);
  const InputFile database(snapshot);
  std::filesystem::remove(snapshot);
  SendFile(database, send);
  send(marker);
  for (const Path& file : {path_ / "ca.pem", path_ / "ca.key", CredentialsFile(v1::ROLE_AGENT),
                           CredentialsFile(v1::ROLE_VIEWER), CredentialsFile(v1::ROLE_OPERATOR)}) {
    if (Exists(file)) SendFile(InputFile(file), send);
  }
}

}  // namespace reprofarm
