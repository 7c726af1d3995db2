#include "agent/supervisor/state_folder.h"

#include <algorithm>
#include <cctype>

#include "base/crypto.h"
#include "base/text.h"

namespace reprofarm {
namespace {

std::string FolderName(std::string device) {
  std::ranges::replace(device, ':', '-');
  return device;
}

// The printable ASCII at the start of a file, if it exists and has any.
std::optional<std::string> ReadWord(const Path& path) {
  if (!Exists(path)) return std::nullopt;
  std::string word = ReadFile(path, 1024);
  word.erase(std::ranges::find_if(word, [](unsigned char c) { return std::isgraph(c) == 0; }),
             word.end());
  return word.empty() ? std::nullopt : std::optional(word);
}

}  // namespace

StateFolder::StateFolder(const Path& root, const std::string& device, bool is_gpu)
    : folder_(root / FolderName(device)), lock_(LockFolder(folder_, "agent")), device_id_(device) {
  MakePrivate(folder_);
  if (is_gpu) return;
  const std::optional<std::string> stored = ReadWord(folder_ / "id");
  device_id_ = stored.value_or(Cat("CPU-", RandomHex(16)));
  if (!stored) WriteFile(folder_ / "id", {device_id_, "\n"});
}

std::optional<std::string> StateFolder::ReadSecret() const { return ReadWord(folder_ / "secret"); }

void StateFolder::WriteSecret(const std::string& secret) const {
  WriteFile(folder_ / "secret", {secret, "\n"}, Access::kOwner);
}

}  // namespace reprofarm
