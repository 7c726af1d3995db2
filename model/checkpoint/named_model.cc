#include "model/checkpoint/named_model.h"

#include <algorithm>

#include "base/log.h"
#include "model/checkpoint/adapter/adapter_config.h"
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

bool HasChatFile(const Path& folder) {
  return std::ranges::any_of(kChatFiles, [&](const char* file) { return Exists(folder / file); });
}

// Finds one name. An adapter that lies alone leads to a second lookup, that of its base.
class ModelLookup {
 public:
  // `adapter` is the folder of the adapter whose base is wanted, or is empty.
  ModelLookup(ModelQuery query, Path adapter)
      : query_(std::move(query)), adapter_(std::move(adapter)) {}

  NamedModel Open() const {
    const std::string& name = query_.name;
    for (const Path& path : {query_.base / name, Path(name)}) {
      if (!Exists(path)) continue;
      if (!std::filesystem::is_directory(path)) {
        throw BadInput(path.string(), ": is a file; name the folder that holds config.json");
      }
      return OpenFolder({.name = TidyPath(path).string(), .root = TidyPath(path), .folder = path});
    }
    if (const std::optional<HubName> hub_name = HubName::Parse(name)) return OpenHubName(*hub_name);
    for (const Path& root : query_.roots) {
      for (const Path& folder : FindCheckpoints(name, {root}, "")) {
        return OpenFolder({.name = name, .root = root, .folder = folder});
      }
    }
    throw Error(ErrorKind::kNotFound, name, ": there is no such folder, and it is no hub name");
  }

 private:
  NamedModel OpenFolder(const NamedModel& model) const {
    if (HoldsOnlyAdapter(model.folder)) return OpenWithBase(model);
    return WithSource(model, OpenCheckpoint(model.folder, adapter_));
  }

  NamedModel OpenWithBase(NamedModel model) const {
    const Path adapter = model.folder;
    if (!adapter_.empty()) throw BadInput(adapter.string(), ": is itself only an adapter");
    const AdapterConfig config(adapter);
    ModelQuery query = query_;
    query.name = config.BaseName();
    query.base = adapter;
    query.roots.push_back(HubCacheFolder());
    if (config.BaseRevision() != "main" && !Exists(query.name) && !Exists(adapter / query.name)) {
      const std::string pinned = Cat(query.name, '@', config.BaseRevision());
      if (HubName::Parse(pinned)) query.name = pinned;
    }
    if (Exists(adapter / kTokenizerFile)) query.needs_tokenizer = false;
    try {
      const NamedModel base = ModelLookup(query, adapter).Open();
      model.base_root = base.root;
      if (!HasChatFile(adapter)) model.folder = base.folder;
      model.description = base.description;
      model.source = base.source;
      return model;
    } catch (const Error& error) {
      throw Error(error.kind(), adapter.string(), " is an adapter for \"", query.name,
                  "\", and cannot be applied to it: ", error.what());
    }
  }

  NamedModel OpenHubName(const HubName& name) const {
    std::vector<Path> roots = query_.roots;
    roots.push_back(HubCacheFolder());
    for (const Path& root : roots) {
      for (const Path& folder : FindCheckpoints(name.repository, {root}, name.revision)) {
        if (IsSnapshotOf(folder, name.revision)) return OpenSnapshot(name, root, folder);
        // A plain folder cannot say which revision it is.
        if (!IsSnapshot(folder) && name.repository == query_.name) {
          return OpenFolder({.name = name.repository, .root = root, .folder = folder});
        }
      }
    }
    try {
      return PullModel(name, roots.back());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kBadInput) throw;
      throw Error(error.kind(), '"', query_.name, "\" is neither a folder nor in ",
                  roots.back().string(), ", and pulling it failed: ", error.what());
    }
  }

  // Opens a cached snapshot. If files are missing or truncated, it pulls them at the same commit.
  NamedModel OpenSnapshot(HubName name, const Path& cache, const Path& snapshot) const {
    name.revision = snapshot.filename().string();
    if (Exists(snapshot / kConfigFile)) ReadModelConfig(snapshot);
    if (query_.needs_chat_files) CompleteChatFiles(name, cache, snapshot);
    std::string flaw;
    try {
      NamedModel model = OpenFolder(
          {.name = name.repository, .commit = name.revision, .root = cache, .folder = snapshot});
      const bool uses_bases = !model.base_root.empty() && IsNotedAbsent(snapshot, kTokenizerFile);
      if (!query_.needs_tokenizer || uses_bases || Exists(snapshot / kTokenizerFile)) return model;
      flaw = Cat((snapshot / kTokenizerFile).string(), " is missing");
    } catch (const Error& error) {
      flaw = error.what();
    }
    try {
      return PullModel(name, cache);
    } catch (const Error& error) {
      if (flaw == error.what()) throw;
      throw Error(error.kind(), flaw, "; and pulling it failed: ", error.what());
    }
  }

  // A snapshot may predate the need for these files. It stays usable if they cannot be fetched.
  void CompleteChatFiles(const HubName& name, const Path& cache, const Path& snapshot) const {
    const auto is_known = [&](const char* file) {
      return Exists(snapshot / file) || IsNotedAbsent(snapshot, file);
    };
    if (IsHubOffline() || std::ranges::all_of(kChatFiles, is_known)) return;
    try {
      Pull(name,
           {.cache = cache, .scope = PullScope::kWithoutWeights, .progress = query_.progress});
    } catch (const Error& error) {
      LogWarning("cannot look for the chat template of ", name.repository, ": ", error.what());
    }
  }

  NamedModel PullModel(const HubName& name, const Path& cache) const {
    const PulledModel pulled = Pull(
        name, {.cache = cache,
               .scope = query_.needs_weights ? PullScope::kEverything : PullScope::kWithoutWeights,
               .progress = query_.progress,
               .check_before_weights = ReadModelConfig});
    NamedModel model{
        .name = name.repository, .commit = pulled.commit, .root = cache, .folder = pulled.folder};
    if (pulled.weight_hashes.empty()) return OpenWithBase(model);
    if (query_.needs_weights) return WithSource(model, OpenCheckpoint(pulled.folder, adapter_));
    model.description = DescribeCheckpoint(pulled.folder, pulled.weight_hashes, adapter_);
    return model;
  }

  ModelQuery query_;
  Path adapter_;
};

}  // namespace

NamedModel OpenNamedModel(const ModelQuery& query) {
  const std::string& name = query.name;
  if (IsSeeded(name)) return WithSource({.name = name}, OpenSeededModel(name, query.seed));
  if (name.empty()) throw BadInput("the model's name is empty");
  return ModelLookup(query, {}).Open();
}

}  // namespace reprofarm
