#include "agent/model/locate.h"

#include <algorithm>
#include <cstdlib>

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

// A hub cache's snapshots of one model, that of its main branch first.
std::vector<Path> Snapshots(const Path& repository) {
  std::vector<Path> snapshots;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(repository / "snapshots", ignored)) {
    snapshots.push_back(entry.path());
  }
  const Path ref = repository / "refs" / "main";
  const std::string main = Exists(ref) ? ReadFile(ref, 1024) : "";
  std::ranges::sort(snapshots, {}, [&](const Path& snapshot) {
    return std::pair(!main.starts_with(snapshot.filename().string()), snapshot);
  });
  return snapshots;
}

// Absolute, with no dots and no slash at the end.
Path Tidy(const Path& path) { return (fs::absolute(path) / "").lexically_normal().parent_path(); }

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

std::vector<Path> FindCheckpoints(const std::string& model, const std::vector<Path>& roots) {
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
    if (Tidy(root).filename() == parts.back()) folders.push_back(root);
    std::ranges::copy(Snapshots(root / Cat("models--", Join(parts, "--"))),
                      std::back_inserter(folders));
  }
  std::erase_if(folders, [](const Path& folder) {
    std::error_code ignored;
    return !fs::exists(fs::symlink_status(folder / "config.json", ignored));
  });
  return folders;
}

NamedModel OpenNamedModel(const std::string& model, uint64_t seed, const Path& base,
                          std::vector<Path> roots) {
  if (IsSeeded(model)) return {.name = model, .source = OpenSeededModel(model, seed)};
  if (model.empty()) throw BadInput("the model's name is empty");
  for (const Path& path : {base / model, Path(model)}) {
    if (!Exists(path)) continue;
    if (!fs::is_directory(path)) {
      throw BadInput(path.string(), ": is a file; name the folder that holds config.json");
    }
    return {.name = Tidy(path).string(), .root = Tidy(path), .source = OpenCheckpoint(path)};
  }
  const bool is_path = model.starts_with('/') || model.starts_with('.');
  if (is_path) throw Error(ErrorKind::kNotFound, model, ": there is no such folder");
  roots.push_back(HubCacheFolder());
  for (const Path& root : roots) {
    const std::vector<Path> found = FindCheckpoints(model, {root});
    if (!found.empty())
      return {.name = model, .root = root, .source = OpenCheckpoint(found.front())};
  }
  throw Error(ErrorKind::kNotFound, "model \"", model, "\" is neither a folder nor in ",
              roots.back().string(), "; download it with `hf download ", model,
              "`, or use seeded:tiny");
}

}  // namespace reprofarm
