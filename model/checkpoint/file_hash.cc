#include "model/checkpoint/file_hash.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/format/hex.h"
#include "base/system/environment.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kPieceBytes = int64_t{4} << 20;
// From this size on, waiting until a new file's hash can be cached is cheaper than hashing twice.
constexpr int64_t kWorthWaitingBytes = int64_t{1} << 30;

// One path's cache entry: the file's hash, and a checksum over that hash, the path and the version.
class Entry {
 public:
  Entry(const Path& folder, const Path& resolved, const std::string& version)
      : path_(folder / Hex(Sha256::Of(resolved.string()))),
        key_(Cat(version, '\n', resolved.string())) {}

  std::optional<Digest> Read() const {
    try {
      const std::string contents = InputFile(path_).Read(0, 2 * kDigestBytes);
      Digest hash = contents.substr(0, kDigestBytes);
      if (contents.substr(kDigestBytes) != Seal(hash)) return std::nullopt;
      std::error_code ignored;
      fs::last_write_time(path_, fs::file_time_type::clock::now(), ignored);
      return hash;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool Write(const Digest& hash) const {
    try {
      CreateFolders(path_.parent_path());
      fs::remove(path_);  // WriteFile would follow a link.
      WriteFile(path_, {hash, Seal(hash)}, Access::kOwner);
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

 private:
  Digest Seal(const Digest& hash) const { return Sha256().Add(hash).Add(key_).Finish(); }

  Path path_;
  std::string key_;
};

void Prune(const HashCache& cache) {
  std::vector<std::pair<fs::file_time_type, Path>> entries;
  std::error_code failure;
  std::error_code ignored;
  for (fs::directory_iterator next(cache.folder, failure), end; next != end;
       next.increment(failure)) {
    entries.emplace_back(next->last_write_time(ignored), next->path());
  }
  if (entries.size() <= cache.max_entries) return;
  std::ranges::sort(entries);
  entries.resize(entries.size() - cache.max_entries);
  for (const auto& [time, path] : entries) fs::remove(path, ignored);
}

bool IsOldEnoughToCache(const InputFile& file, Duration rest) {
  const auto cacheable_at = file.LastChanged() + rest;
  const auto now = std::chrono::system_clock::now();
  if (file.size() >= kWorthWaitingBytes && cacheable_at <= now + rest)
    std::this_thread::sleep_until(cacheable_at);
  return cacheable_at <= std::chrono::system_clock::now();
}

Error Changed(const InputFile& file) {
  return BadInput(file.path().string(),
                  ": changed while it was being hashed; try again once nothing writes to it");
}

}  // namespace

HashCache HashCache::OfUser() {
  const auto root = FirstVariable({"XDG_CACHE_HOME", "HOME"});
  if (!root) return {};
  return {.folder =
              Path(root->value) / (root->name == "HOME" ? ".cache" : "") / "reprofarm/hashes"};
}

Digest CachedFileHash(const InputFile& file, const Progress& progress, const HashCache& cache) {
  const std::string version = file.Version();
  if (file.WasResized()) throw Changed(file);
  std::error_code failure;
  const Entry entry(cache.folder, fs::canonical(file.path(), failure), version);
  const bool has_entry = !cache.folder.empty() && !failure;
  if (has_entry) {
    if (std::optional<Digest> known = entry.Read()) return *std::move(known);
  }
  // This is decided before reading, so that a write during the read is sure to change the times.
  const bool may_remember = has_entry && IsOldEnoughToCache(file, cache.rest);
  Sha256 hasher;
  HashContents(file, hasher, progress);
  if (file.Version() != version) throw Changed(file);
  Digest hash = hasher.Finish();
  if (may_remember && entry.Write(hash)) Prune(cache);
  return hash;
}

void HashContents(const InputFile& file, Hasher& hasher, const Progress& progress) {
  const std::string activity = Cat("hashing ", file.path().filename().string());
  for (int64_t done = 0; done < file.size();) {
    const int64_t count = std::min(kPieceBytes, file.size() - done);
    hasher.Add(file.Read(done, count));
    progress(activity, done += count, file.size());
  }
}

}  // namespace reprofarm
