#include "model/checkpoint/named_model.h"

#include <algorithm>

#include "base/log.h"
#include "model/checkpoint/locate.h"
#include "model/checkpoint/weight_files.h"
#include "model/hub/hub.h"
#include "model/hub/settings.h"

namespace reprofarm {
namespace {

NamedModel WithSource(NamedModel model, std::shared_ptr<const ModelSource> source) {
  model.description = source;
  model.source = std::move(source);
  return model;
}

NamedModel WithCheckpoint(NamedModel model, const Path& folder) {
  model.folder = folder;
  return WithSource(std::move(model), OpenCheckpoint(folder));
}

// A snapshot may predate the need for these files. It stays usable if they cannot be fetched.
void CompleteChatFiles(const ModelQuery& query, const HubName& name, const Path& cache,
                       const Path& snapshot) {
  const Path absent = snapshot.parent_path().parent_path() / ".no_exist" / snapshot.filename();
  const auto is_known = [&](const char* file) {
    return Exists(snapshot / file) || Exists(absent / file);
  };
  if (IsHubOffline() || std::ranges::all_of(kChatFiles, is_known)) return;
  try {
    Pull(name, {.cache = cache, .scope = PullScope::kWithoutWeights, .progress = query.progress});
  } catch (const Error& error) {
    LogWarning("cannot look for the chat template of ", name.repository, ": ", error.what());
  }
}

NamedModel PullModel(const ModelQuery& query, const HubName& name, const Path& cache) {
  const PulledModel pulled = Pull(
      name, {.cache = cache,
             .scope = query.needs_weights ? PullScope::kEverything : PullScope::kWithoutWeights,
             .progress = query.progress,
             .check_before_weights = ReadModelConfig});
  NamedModel model{
      .name = name.repository, .commit = pulled.commit, .root = cache, .folder = pulled.folder};
  if (query.needs_weights) return WithCheckpoint(std::move(model), pulled.folder);
  model.description = DescribeCheckpoint(pulled.folder, pulled.weight_hashes);
  return model;
}

// Opens a cached snapshot. If files are missing or truncated, it pulls them at the same commit.
NamedModel OpenSnapshot(const ModelQuery& query, HubName name, const Path& cache,
                        const Path& snapshot) {
  name.revision = snapshot.filename().string();
  if (Exists(snapshot / "config.json")) ReadModelConfig(snapshot);
  if (query.needs_chat_files) CompleteChatFiles(query, name, cache, snapshot);
  std::string flaw;
  try {
    NamedModel model =
        WithCheckpoint({.name = name.repository, .commit = name.revision, .root = cache}, snapshot);
    if (!query.needs_tokenizer || Exists(snapshot / "tokenizer.json")) return model;
    flaw = Cat((snapshot / "tokenizer.json").string(), " is missing");
  } catch (const Error& error) {
    flaw = error.what();
  }
  try {
    return PullModel(query, name, cache);
  } catch (const Error& error) {
    if (flaw == error.what()) throw;
    throw Error(error.kind(), flaw, "; and pulling it failed: ", error.what());
  }
}

NamedModel OpenHubName(const ModelQuery& query, const HubName& name) {
  std::vector<Path> roots = query.roots;
  roots.push_back(HubCacheFolder());
  for (const Path& root : roots) {
    for (const Path& folder : FindCheckpoints(name.repository, {root}, name.revision)) {
      if (IsSnapshotOf(folder, name.revision)) return OpenSnapshot(query, name, root, folder);
      // A plain folder cannot say which revision it is.
      if (!IsSnapshot(folder) && name.repository == query.name) {
        return WithCheckpoint({.name = name.repository, .root = root}, folder);
      }
    }
  }
  try {
    return PullModel(query, name, roots.back());
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kBadInput) throw;
    throw Error(error.kind(), '"', query.name, "\" is neither a folder nor in ",
                roots.back().string(), ", and pulling it failed: ", error.what());
  }
}

}  // namespace

NamedModel OpenNamedModel(const ModelQuery& query) {
  const std::string& name = query.name;
  if (IsSeeded(name)) return WithSource({.name = name}, OpenSeededModel(name, query.seed));
  if (name.empty()) throw BadInput("the model's name is empty");
  for (const Path& path : {query.base / name, Path(name)}) {
    if (!Exists(path)) continue;
    if (!std::filesystem::is_directory(path)) {
      throw BadInput(path.string(), ": is a file; name the folder that holds config.json");
    }
    return WithCheckpoint({.name = TidyPath(path).string(), .root = TidyPath(path)}, path);
  }
  if (const std::optional<HubName> hub_name = HubName::Parse(name))
    return OpenHubName(query, *hub_name);
  for (const Path& root : query.roots) {
    for (const Path& folder : FindCheckpoints(name, {root}, "")) {
      return WithCheckpoint({.name = name, .root = root}, folder);
    }
  }
  throw Error(ErrorKind::kNotFound, name, ": there is no such folder, and it is no hub name");
}

}  // namespace reprofarm
