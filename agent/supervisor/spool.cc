#include "agent/supervisor/spool.h"

#include <optional>
#include <utility>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format/hex.h"
#include "base/log.h"
#include "base/sealed.h"

namespace reprofarm {
namespace {

constexpr std::string_view kHeader = "reprofarm spool 1\n";
constexpr std::string_view kExtension = ".result";
constexpr int64_t kMaxFileBytes = int64_t{17} << 20;

// The key comes from the network, so it reaches the path only as a hash.
std::string FileName(const v1::Lease& lease) {
  return Cat(ShortHex(Sha256::Of(lease.run_key())), '-', lease.task(), '-', lease.attempt(),
             kExtension);
}

std::optional<v1::Result> Parse(const std::filesystem::directory_entry& file) {
  if (!file.is_regular_file() || file.file_size() > kMaxFileBytes) return std::nullopt;
  const std::optional<std::string> body = Unseal(ReadFile(file.path(), kMaxFileBytes), kHeader);
  v1::Result result;
  if (!body || !result.ParseFromString(*body)) return std::nullopt;
  return result;
}

void AddExtension(const Path& path, std::string_view extension) {
  std::error_code ignored;
  std::filesystem::rename(path, Cat(path.string(), extension), ignored);
}

}  // namespace

Spool::Spool(Path folder) : folder_(std::move(folder)) {
  CreatePrivateFolder(folder_);
  MakePrivateWithFiles(folder_);
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    if (entry.path().extension() != kExtension) continue;
    if (std::optional<v1::Result> result = Parse(entry)) {
      results_[FileName(result->lease())] = *result;
    } else {
      LogWarning(entry.path().string(), " is damaged; its task will be computed again");
      AddExtension(entry.path(), ".damaged");
    }
  }
}

void Spool::Add(const v1::Result& result) {
  const std::string name = FileName(result.lease());
  results_[name] = result;
  try {
    WriteSealed(folder_ / name, kHeader, result.SerializeAsString());
  } catch (const Error& error) {
    LogWarning(error.what(), "; the result is kept in memory until it is delivered");
  }
}

void Spool::Remove(const v1::Lease& lease) {
  std::error_code ignored;  // A file that stays is sent again, which is harmless.
  std::filesystem::remove(folder_ / FileName(lease), ignored);
  results_.erase(FileName(lease));
}

void Spool::SetAside(const v1::Lease& lease) {
  AddExtension(folder_ / FileName(lease), ".refused");
  results_.erase(FileName(lease));
}

}  // namespace reprofarm
