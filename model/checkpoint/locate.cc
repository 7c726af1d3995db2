#include "model/checkpoint/locate.h"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/text.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

std::vector<Path> Snapshots(const Path& repository, const std::string& revision) {
  std::vector<Path> snapshots;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(repository / "snapshots", ignored)) {
    snapshots.push_back(entry.path());
  }
  std::ranges::sort(snapshots, {}, [&](const Path& snapshot) {
    return std::pair(!IsSnapshotOf(snapshot, revision), snapshot);
  });
  return snapshots;
}

}  // namespace

Path HubCacheFolder() {
  for (const auto& [variable, below] : {std::pair("HF_HUB_CACHE", ""),
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return Path(value) / below;
  }
  return "/var/cache/huggingface/hub";
}

std::vector<Path> FindCheckpoints(const std::string& model, const std::vector<Path>& roots,
                                  const std::string& revision) {
  std::vector<std::string> parts;
  for (const Path& part : Path(model).relative_path()) {
    if (part == "..") return {};
    if (!part.empty() && part != ".") parts.push_back(part.string());
  }
  if (parts.empty() || model.find('\0') != std::string::npos) return {};

  std::vector<Path> folders;
  for (const Path& root : roots) {
    for (size_t first = 0; first < parts.size(); ++first) {
      folders.push_back(root / Join(std::span(parts).subspan(first), "/"));
    }
    if (TidyPath(root).filename() == parts.back()) folders.push_back(root);
    std::ranges::copy(Snapshots(root / Cat("models--", Join(parts, "--")), revision),
                      std::back_inserter(folders));
  }
  std::erase_if(folders, [](const Path& folder) {
    return !IsListed(folder / kConfigFile) && !IsListed(folder / kAdapterConfigFile);
  });
  return folders;
}

bool IsSnapshot(const Path& folder) {
  const Path snapshots = folder.parent_path();
  return snapshots.filename() == "snapshots" &&
         snapshots.parent_path().filename().string().starts_with("models--");
}

bool IsSnapshotOf(const Path& folder, const std::string& revision) {
  if (!IsSnapshot(folder) || revision.starts_with('/') || revision.find("..") != std::string::npos)
    return false;
  const Path ref = folder.parent_path().parent_path() / "refs" / revision;
  std::error_code ignored;
  const std::string commit = fs::is_regular_file(ref, ignored) ? ReadFile(ref, 1024) : revision;
  return commit.substr(0, commit.find_first_of(" \r\n")) == folder.filename();
}

bool IsNotedAbsent(const Path& folder, const std::string& file_name) {
  return IsSnapshot(folder) &&
         Exists(folder.parent_path().parent_path() / ".no_exist" / folder.filename() / file_name);
}

bool HoldsOnlyAdapter(const Path& folder) {
  if (!IsListed(folder / kAdapterConfigFile)) return false;
  if (!IsListed(folder / kConfigFile)) return true;
  const auto may_exist = [&](const char* file) {
    return IsListed(folder / file) || (IsSnapshot(folder) && !IsNotedAbsent(folder, file));
  };
  if (may_exist(kSingleWeightFile) || may_exist(kWeightIndexFile)) return false;
  // Weights under any other name are still a base, which must not be swapped for another.
  if (ReadModelJson(folder / kConfigFile, kMaxConfigBytes).Find("transformers_weights"))
    return false;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("pytorch_model") ||
        (name.ends_with(".safetensors") && name != kAdapterWeightFile)) {
      return false;
    }
  }
  return true;
}

Path TidyPath(const Path& path) {
  return (fs::absolute(path) / "").lexically_normal().parent_path();
}

}  // namespace reprofarm
