#include "model/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <thread>

#include "base/error.h"
#include "base/format/hex.h"
#include "base/format/quantities.h"
#include "model/checkpoint/file_hash.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

constexpr Duration kLockPollInterval{50};
constexpr mode_t kLockMode = 0664;  // A group may share the cache.

std::string FolderName(std::string repository) {
  if (const size_t slash = repository.find('/'); slash != std::string::npos) {
    repository.replace(slash, 1, "--");
  }
  return Cat("models--", repository);
}

// Returns -1 unless the path is a regular file.
int64_t SizeOf(const Path& path) {
  std::error_code failure;
  const auto size = fs::file_size(path, failure);
  return failure ? -1 : static_cast<int64_t>(size);
}

bool Matches(const Path& path, const HubFile& file, const Progress& progress) {
  if (SizeOf(path) != file.size) return false;
  const InputFile input(path);
  const Progress verifying = [&](std::string_view, int64_t done, int64_t total) {
    progress(Cat("verifying ", file.name), done, total);
  };
  if (IsLfsHash(file.etag)) return Hex(CachedFileHash(input, verifying)) == file.etag;
  Hasher hasher = file.StartHash();
  HashContents(input, hasher, verifying);
  return Hex(hasher.Finish()) == file.etag;
}

Descriptor OpenLockFile(const Path& path) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, kLockMode));
  if (lock.get() < 0) {
    throw BadInput(path.string(), ": cannot create it: ", SystemError(),
                   "; choose a cache that you may write to");
  }
  fchmod(lock.get(), kLockMode);  // Overrides the umask. It fails on another user's file.
  return lock;
}

// Whether `path` still names the open file. Python's filelock may remove the file when it unlocks,
// and a lock on a removed file excludes nobody.
bool IsStillNamed(const Descriptor& file, const Path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(file.get(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

std::string Megabytes(int64_t bytes) { return Fixed(static_cast<double>(bytes) / 1e6, 1) + " MB"; }

}  // namespace

RepositoryCache::RepositoryCache(const Path& root, const std::string& repository)
    : root_(fs::absolute(root)), folder_(root_ / FolderName(repository)) {}

std::optional<std::string> RepositoryCache::ReadRef(const std::string& revision) const {
  if (IsGitHash(revision)) return revision;
  const Path path = folder_ / "refs" / revision;
  if (SizeOf(path) < 0) return std::nullopt;
  std::string commit = ReadFile(path, 1024);
  if (commit.ends_with('\n')) commit.pop_back();
  return IsGitHash(commit) ? std::optional(commit) : std::nullopt;
}

void RepositoryCache::WriteRef(const std::string& revision, const std::string& commit) const {
  if (ReadRef(revision) == commit) return;
  // WriteFile tells writers apart by their process ids, which threads and containers share.
  const Descriptor lock = Lock("refs", [] {});
  const Path path = folder_ / "refs" / revision;
  CreateFolders(path.parent_path());
  WriteFile(path, {commit});
}

void RepositoryCache::NoteAbsent(const std::string& commit, const std::string& file_name) const {
  const Path path = folder_ / ".no_exist" / commit / file_name;
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const Descriptor created(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

bool RepositoryCache::HasSafetensors(const std::string& commit) const {
  std::error_code ignored;
  for (const auto& entry : fs::recursive_directory_iterator(Snapshot(commit), ignored)) {
    if (entry.path().extension() == ".safetensors") return true;
  }
  return false;
}

bool RepositoryCache::Holds(const HubFile& file, const Progress& progress) const {
  return Matches(Snapshot(file.commit) / file.name, file, progress);
}

void RepositoryCache::CheckRoom(std::span<const HubFile> files) const {
  // Free space is read first, and each partial file before its blob. Another process's download
  // then cannot make the same bytes count as both used and missing.
  std::error_code failure;
  const fs::space_info space = fs::space(folder_ / "blobs", failure);
  if (failure || space.capacity == 0) return;
  std::map<std::string, int64_t> missing_by_blob;
  for (const HubFile& file : files) {
    const int64_t part = std::clamp<int64_t>(SizeOf(Incomplete(file)), 0, file.size);
    const bool is_here =
        SizeOf(Blob(file)) == file.size || SizeOf(Snapshot(file.commit) / file.name) == file.size;
    if (!is_here) missing_by_blob[file.etag] = file.size - part;
  }
  int64_t missing = 0;
  for (const auto& [etag, bytes] : missing_by_blob) missing += bytes;
  if (std::cmp_greater(missing, space.available)) {
    throw BadInput(root_.string(), ": the download needs ", Megabytes(missing),
                   ", and the disk has ", Megabytes(static_cast<int64_t>(space.available)),
                   " free; make room, or choose another cache with --models or HF_HOME");
  }
}

void RepositoryCache::Store(const HubFile& file, const std::function<void()>& write_blob,
                            const Progress& progress) const {
  if (HoldsWithoutLock(file, progress)) return;
  const Descriptor lock = Lock(file.etag, [&] {
    progress(Cat("waiting for another pull of ", file.name),
             std::clamp<int64_t>(SizeOf(Incomplete(file)), 0, file.size), file.size);
  });
  if (Holds(file, progress)) return;
  if (!Matches(Blob(file), file, progress)) {
    CreateFolders(Blob(file).parent_path());
    std::error_code ignored;
    fs::remove(Blob(file), ignored);  // A damaged blob only takes up room.
    CheckRoom({&file, 1});
    write_blob();
  }
  Link(file);
}

bool RepositoryCache::HoldsWithoutLock(const HubFile& file, const Progress& progress) const {
  try {
    return Holds(file, progress);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return false;
  }
}

Descriptor RepositoryCache::Lock(const std::string& name,
                                 const std::function<void()>& while_waiting) const {
  const Path path = root_ / ".locks" / folder_.filename() / Cat(name, ".lock");
  CreateFolders(path.parent_path());
  while (true) {
    Descriptor lock = OpenLockFile(path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      if (IsStillNamed(lock, path)) return lock;
    } else if (errno != EWOULDBLOCK) {
      throw BadInput(path.string(), ": cannot lock it: ", SystemError(),
                     "; choose a cache on a file system that has flock");
    }
    while_waiting();
    std::this_thread::sleep_for(kLockPollInterval);
  }
}

void RepositoryCache::Link(const HubFile& file) const {
  const Path link = Snapshot(file.commit) / file.name;
  CreateFolders(link.parent_path());
  // The link is made under another name and renamed, so that readers see the old entry or the new.
  const Path aside = Blob(file) += ".link";
  std::error_code failure;
  fs::remove(aside, failure);
  fs::create_symlink(Blob(file).lexically_relative(link.parent_path()), aside, failure);
  const bool has_no_links = failure == std::errc::operation_not_permitted ||
                            failure == std::errc::operation_not_supported;
  if (!failure || has_no_links) fs::rename(has_no_links ? Blob(file) : aside, link, failure);
  if (failure) throw BadInput(link.string(), ": cannot create it: ", failure.message());
}

}  // namespace reprofarm
