#include "base/system/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/log.h"

namespace reprofarm {
namespace {

constexpr int kPipeWriterSeconds = 5;

Error Failure(const Path& path, std::string_view action) {
  const std::string cause = SystemError();
  std::error_code ignored;
  if (std::filesystem::is_symlink(path, ignored) && !Exists(path)) {
    return BadInput(path.string(), ": is a link to ",
                    std::filesystem::read_symlink(path, ignored).string(),
                    ", which is missing; if this is a mount, mount the folder that holds both");
  }
  return BadInput(path.string(), ": cannot ", action, ": ", cause);
}

Descriptor Open(const Path& path, int flags, mode_t mode = 0) {
  Descriptor descriptor(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (descriptor.get() < 0) throw Failure(path, (flags & O_CREAT) != 0 ? "create it" : "open it");
  return descriptor;
}

void WriteAll(const Descriptor& file, const Path& path,
              std::initializer_list<std::string_view> parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = write(file.get(), rest.data(), rest.size());
      if (written < 0 && errno != EINTR) throw Failure(path, "write it");
      if (written > 0) rest.remove_prefix(written);
    }
  }
}

struct stat StatusOf(const Descriptor& file, const Path& path) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw Failure(path, "read it");
  return status;
}

std::chrono::nanoseconds SinceEpoch(const timespec& time) {
  // A file can have any date, but 64 bits of nanoseconds hold only about three centuries.
  constexpr time_t kFarthest = 9'000'000'000;
  return std::chrono::seconds(std::clamp(time.tv_sec, -kFarthest, kFarthest)) +
         std::chrono::nanoseconds(time.tv_nsec);
}

Path FolderOf(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

Descriptor Create(const Path& path, int flags, Access access) {
  Descriptor file = Open(path, O_WRONLY | O_CREAT | flags, access == Access::kOwner ? 0600 : 0666);
  // The file may have existed with another mode. This fails on a file system that has no modes.
  if (access == Access::kOwner) fchmod(file.get(), 0600);
  return file;
}

// Other users never have access to the new folder, not even for a moment.
void CreateForOwnerIfMissing(const Path& folder) {
  const Path named = folder.has_filename() ? folder : folder.parent_path();
  if (named.has_parent_path()) CreateFolders(named.parent_path());
  if (mkdir(named.c_str(), 0700) == 0) {
    chmod(named.c_str(), 0700);  // The umask may have removed some of these bits.
  } else {
    CreateFolders(named);  // This does nothing if the folder exists, and else reports the cause.
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

InputFile::InputFile(Path path)
    : path_(std::move(path)), descriptor_(Open(path_, O_RDONLY | O_NONBLOCK)) {
  const struct stat status = StatusOf(descriptor_, path_);
  if (!S_ISREG(status.st_mode)) throw BadInput(path_.string(), ": is not a regular file");
  size_ = status.st_size;
}

std::string InputFile::Read(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  for (int64_t done = 0; done < count;) {
    const ssize_t got = pread(descriptor_.get(), &bytes[done], count - done, offset + done);
    if (got == 0) throw BadInput(path_.string(), ": became shorter while it was being read");
    if (got < 0 && errno != EINTR) throw Failure(path_, "read it");
    if (got > 0) done += got;
  }
  return bytes;
}

std::string InputFile::Version() const {
  const struct stat status = StatusOf(descriptor_, path_);
  return Cat("device=", status.st_dev, " inode=", status.st_ino, " size=", status.st_size,
             " mtime=", SinceEpoch(status.st_mtim).count(),
             " ctime=", SinceEpoch(status.st_ctim).count());
}

std::chrono::system_clock::time_point InputFile::LastChanged() const {
  const struct stat status = StatusOf(descriptor_, path_);
  return std::chrono::system_clock::time_point(
      std::max(SinceEpoch(status.st_mtim), SinceEpoch(status.st_ctim)));
}

bool InputFile::WasResized() const { return StatusOf(descriptor_, path_).st_size != size_; }

GrowingFile::GrowingFile(Path path, Access access)
    : path_(std::move(path)),
      descriptor_(Create(path_, O_APPEND | O_NOFOLLOW, access)),
      size_(StatusOf(descriptor_, path_).st_size) {}

void GrowingFile::Append(std::string_view bytes) {
  WriteAll(descriptor_, path_, {bytes});
  size_ += std::ssize(bytes);
}

void GrowingFile::Clear() {
  if (ftruncate(descriptor_.get(), 0) != 0) throw Failure(path_, "write it");
  size_ = 0;
}

void GrowingFile::MoveTo(const Path& target) {
  if (fsync(descriptor_.get()) != 0 || rename(path_.c_str(), target.c_str()) != 0) {
    throw Failure(path_, "write it");
  }
}

bool Exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string ReadFile(const Path& path, int64_t limit) {
  // A blocking open() of a named pipe would wait for a writer without limit. Once the pipe is open,
  // read() waits only while there is a writer.
  const Descriptor file = Open(path, O_RDONLY | O_NONBLOCK);
  const bool is_pipe = S_ISFIFO(StatusOf(file, path).st_mode);
  pollfd activity{.fd = file.get(), .events = POLLIN};
  if (is_pipe) poll(&activity, 1, kPipeWriterSeconds * 1000);
  fcntl(file.get(), F_SETFL, 0);
  std::string contents;
  std::array<char, 65536> chunk{};
  while (const ssize_t got = read(file.get(), chunk.data(), chunk.size())) {
    if (got < 0 && errno != EINTR) throw Failure(path, "read it");
    if (got > 0) contents.append(chunk.data(), got);
    if (std::ssize(contents) > limit) {
      throw BadInput(path.string(), ": is larger than the limit of ", limit, " bytes");
    }
  }
  // If a writer has come and gone, poll() reports a hang-up.
  if (is_pipe && contents.empty() && poll(&activity, 1, 0) == 0) {
    throw BadInput(path.string(), ": is a pipe, and no program opened it for writing within ",
                   kPipeWriterSeconds, " s; start the writer first");
  }
  return contents;
}

void WriteFile(const Path& path, std::initializer_list<std::string_view> parts, Access access) {
  std::error_code ignored;
  if (Exists(path) && !std::filesystem::is_regular_file(path, ignored)) {
    return WriteAll(Open(path, O_WRONLY), path, parts);
  }
  const Path target = Exists(path) ? std::filesystem::canonical(path) : path;
  const Path temporary = Cat(target.string(), '.', getpid(), ".tmp");
  try {
    unlink(temporary.c_str());  // Another user's process may have an old one open.
    const Descriptor file = Create(temporary, O_EXCL, access);
    WriteAll(file, path, parts);
    if (fsync(file.get()) != 0 || rename(temporary.c_str(), target.c_str()) != 0) {
      throw Failure(path, "write it");
    }
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
  SyncFolder(FolderOf(target));
}

void SyncFolder(const Path& folder) {
  if (fsync(Open(folder, O_RDONLY).get()) != 0) throw Failure(folder, "write it");
}

void CheckWritable(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    throw BadInput(path.string(), ": is a folder; name a file to write");
  }
  if (access((Exists(path) ? path : FolderOf(path)).c_str(), W_OK) != 0) {
    throw Failure(path, "write it");
  }
}

void CreateFolders(const Path& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) throw BadInput(folder.string(), ": cannot create the folder: ", failure.message());
}

void CreatePrivateFolder(const Path& folder) {
  CreateForOwnerIfMissing(folder);
  MakePrivate(folder);
}

void MakePrivate(const Path& path) {
  constexpr mode_t kOthers = S_IRWXG | S_IRWXO;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || (status.st_mode & kOthers) == 0) return;
  if (chmod(path.c_str(), status.st_mode & S_IRWXU) == 0) return;
  const std::string cause = SystemError();
  LogWarning(path.string(), " is open to other users, and cannot be made private: ", cause);
}

void MakePrivateWithFiles(const Path& folder) {
  MakePrivate(folder);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (std::filesystem::is_regular_file(entry.symlink_status(ignored))) MakePrivate(entry.path());
  }
}

Descriptor LockFolder(const Path& folder, std::string_view holder) {
  CreateForOwnerIfMissing(folder);
  Descriptor lock = Open(folder / "lock", O_RDWR | O_CREAT, 0600);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) throw Failure(folder, "lock it");
  throw Error(ErrorKind::kInUse, folder.string(), ": another ", holder,
              " is using this folder; stop it, or choose another folder");
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = (std::filesystem::temp_directory_path() / "reprofarm-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) throw Failure(pattern, "create it");
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string SystemError() { return std::generic_category().message(errno); }

}  // namespace reprofarm
