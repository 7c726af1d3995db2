// Files and descriptors. A failure throws ErrorKind::kBadInput with the path and the cause.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace reprofarm {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// Reads a regular file by copying. A memory mapping would kill the process if the file shrank.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  int64_t size() const { return size_; }
  std::string Read(int64_t offset, int64_t count) const;

  // Returns the open file's current device, inode, size and times as one line of text. A write
  // changes the line, unless the previous write was in the same tick of the file system's clock.
  std::string Version() const;
  // Returns the later of the times at which its contents and its inode last changed.
  std::chrono::system_clock::time_point LastChanged() const;
  // Returns true if the size has changed since the file was opened. size() keeps the old value.
  bool WasResized() const;

 private:
  Path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// With kEveryone, the umask decides a file's mode. With kOwner, the mode is always 0600.
enum class Access { kEveryone, kOwner };

// Appends to a file, and creates the file if it is missing.
class GrowingFile {
 public:
  explicit GrowingFile(Path path, Access access = Access::kEveryone);

  int64_t size() const { return size_; }
  void Append(std::string_view bytes);
  void Clear();
  // Flushes the file to the disk and renames it. Nothing may be written afterwards.
  void MoveTo(const Path& target);

 private:
  Path path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// Also returns false if the path cannot be examined.
bool Exists(const Path& path);

// Reads a file or a pipe, and refuses one of more than `limit` bytes. A named pipe is refused if no
// program opens it for writing within a few seconds.
std::string ReadFile(const Path& path, int64_t limit);

// Replaces a file with the concatenation of `parts`. After a crash it holds the old contents or the
// new; once this returns, the new are on the disk. A device or a pipe is written to instead.
void WriteFile(const Path& path, std::initializer_list<std::string_view> parts,
               Access access = Access::kEveryone);

// Flushes a folder's entries to the disk.
void SyncFolder(const Path& folder);

// Throws if WriteFile could not write to the path. Call it before long work.
void CheckWritable(const Path& path);

// Creates the folder, and those above it, where they are missing.
void CreateFolders(const Path& folder);

// Does the same, and lets only the owner use the folder itself, even if it already existed.
void CreatePrivateFolder(const Path& folder);

// Lets only the owner use a file or a folder, if it exists. Logs a warning if the mode cannot be
// changed, as when another user owns it.
void MakePrivate(const Path& path);

// Does the same for a folder and for the regular files directly in it.
void MakePrivateWithFiles(const Path& folder);

// Creates the folder for its owner alone if it is missing, and locks it until the descriptor
// closes. Throws ErrorKind::kInUse, naming `holder`, if another process has the lock.
Descriptor LockFolder(const Path& folder, std::string_view holder);

// Creates a folder. The destructor removes it with all its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Returns the message for errno.
std::string SystemError();

}  // namespace reprofarm
