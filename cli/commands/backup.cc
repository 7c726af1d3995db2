#include <nlohmann/json.hpp>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

// Writes a backup into a temporary folder, and renames that once all files are checked and synced.
class BackupWriter {
 public:
  explicit BackupWriter(Path target)
      : target_(std::move(target)),
        partial_(Cat(target_.string(), '.', RandomHex(4), ".partial")),
        lock_(LockFolder(partial_, "backup")) {}
  BackupWriter(const BackupWriter&) = delete;
  BackupWriter& operator=(const BackupWriter&) = delete;
  ~BackupWriter() {
    std::error_code ignored;
    fs::remove_all(partial_, ignored);
  }

  void Add(const v1::BackupPart& part) {
    if (part.file().starts_with('.') || part.file().find('/') != std::string::npos) {
      throw BadInput("the coordinator sent a file with the name \"", part.file(), '"');
    }
    if (!file_) file_.emplace(partial_ / ".next", Access::kOwner);
    file_->Append(part.data());
    hash_.Add(part.data());
    bytes_ += std::ssize(part.data());
    if (part.hash().empty()) return;
    if (std::exchange(hash_, {}).Finish() != part.hash()) {
      throw Error(ErrorKind::kUnavailable, part.file(), " was damaged on its way; try again");
    }
    file_->MoveTo(partial_ / part.file());
    file_.reset();
  }

  // Moves the backup into place, and returns its size in bytes.
  int64_t Finish() {
    SyncFolder(partial_);
    fs::rename(partial_, target_);
    SyncFolder(target_.parent_path());
    return bytes_;
  }

 private:
  Path target_;
  Path partial_;
  Descriptor lock_;
  std::optional<GrowingFile> file_;
  Sha256 hash_;
  int64_t bytes_ = 0;
};

class BackupCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "backup",
            .summary = "Copy the coordinator's data folder while it runs, credentials included",
            .example = "reprofarm backup backups/monday --credentials farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags
        .Text("DIR", "DIR", "A new folder; to restore it, give it to `coordinator --data`", folder_)
        .Required();
  }

  ExitCode Call(FarmClient& client) override {
    Path target = fs::absolute(folder_).lexically_normal();
    if (!target.has_filename()) target = target.parent_path();
    if (Exists(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
      throw BadInput(folder_, ": is in use; name a new folder for each backup");
    }
    BackupWriter writer(target);
    client.Backup([&](const v1::BackupPart& part) { writer.Add(part); });
    const int64_t bytes = writer.Finish();
    return Print(nlohmann::ordered_json{{"folder", target.string()}, {"bytes", bytes}},
                 [&](const auto&) {
                   return Cat("Wrote ", bytes, " bytes to ", Printable(target.string()),
                              ". It holds the farm's secrets.\n");
                 });
  }

 private:
  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> MakeBackupCommand() { return std::make_unique<BackupCommand>(); }

}  // namespace reprofarm
