#include <vector>

#include "base/format/hex.h"
#include "model/checkpoint/adapter/adapter_config.h"
#include "model/checkpoint/file_hash.h"
#include "model/checkpoint/locate.h"
#include "model/checkpoint/quantized/format.h"
#include "model/checkpoint/weight_files.h"
#include "model/hub/cache.h"
#include "model/hub/hub.h"
#include "model/hub/transfer.h"

namespace reprofarm {
namespace {

// The files, other than the config and the weights, that are fetched if a repository has them.
std::vector<const char*> OptionalFiles() {
  std::vector<const char*> names = {"generation_config.json", kTokenizerFile, kQuantizationFile,
                                    kAdapterConfigFile};
  names.insert(names.end(), kChatFiles.begin(), kChatFiles.end());
  return names;
}

// Refuses what could not be used, before any weights are fetched.
void CheckSettings(const Path& snapshot, const PullOptions& options) {
  if (Exists(snapshot / kAdapterConfigFile)) const AdapterConfig checked(snapshot);
  if (!Exists(snapshot / kConfigFile)) return;
  if (options.check_before_weights) options.check_before_weights(snapshot);
  ReadWeightFormat(snapshot);
}

class OnlinePull {
 public:
  OnlinePull(const HubName& name, const PullOptions& options, const RepositoryCache& cache)
      : name_(name),
        options_(options),
        cache_(cache),
        transfer_(HubClient(name, HubSettings::FromEnvironment()), options.progress) {}

  PulledModel Run() {
    FetchConfig();
    for (const char* file_name : OptionalFiles()) {
      if (const std::optional<HubFile> file = Find(file_name)) Fetch(*file);
    }
    PulledModel model{.folder = cache_.Snapshot(commit_), .commit = commit_};
    CheckSettings(model.folder, options_);
    if (Find(kAdapterConfigFile)) FetchAdapterWeights();

    const std::vector<HubFile> weights = FindWeights();
    const bool wants_weights = options_.scope == PullScope::kEverything;
    if (wants_weights) cache_.CheckRoom(weights);
    for (const HubFile& file : weights) {
      const bool is_lfs = IsLfsHash(file.etag);
      if (wants_weights || !is_lfs) Fetch(file);
      model.weight_hashes[file.name] =
          is_lfs ? FromHex(file.etag).value_or("")
                 : CachedFileHash(InputFile(model.folder / file.name), options_.progress);
    }
    // Offline readers follow the ref, so it is written last, and never moves from a snapshot with
    // weights to one without.
    const std::optional<std::string> before = cache_.ReadRef(name_.revision);
    if (wants_weights || !before || !cache_.HasSafetensors(*before)) {
      cache_.WriteRef(name_.revision, commit_);
    }
    model.downloaded_bytes = transfer_.downloaded_bytes();
    return model;
  }

 private:
  void FetchConfig() {
    const HubClient::Lookup config = transfer_.Find(kConfigFile);
    has_config_ = config.file.has_value();
    if (const auto first = has_config_ ? config.file : transfer_.Find(kAdapterConfigFile).file) {
      commit_ = first->commit;
      return Fetch(*first);
    }
    if (config.is_surely_absent) {
      throw Error(ErrorKind::kNotFound, name_.Text(),
                  " has no config.json; name a repository in the format of transformers");
    }
    throw Error(ErrorKind::kNotFound, "the hub has no config.json for ", name_.Text(),
                "; check the name, the revision and HF_ENDPOINT");
  }

  void FetchAdapterWeights() {
    const std::optional<HubFile> file = Find(kAdapterWeightFile);
    if (!file) {
      throw BadInput(name_.Text(), " has ", kAdapterConfigFile, " but no ", kAdapterWeightFile,
                     "; name a revision that has it, or save the adapter with peft");
    }
    cache_.CheckRoom({&*file, 1});
    Fetch(*file);
  }

  std::optional<HubFile> Find(const std::string& file_name) {
    if (const auto known = found_.find(file_name); known != found_.end()) return known->second;
    const HubClient::Lookup lookup = transfer_.Find(file_name);
    if (lookup.is_surely_absent) cache_.NoteAbsent(commit_, file_name);
    return found_[file_name] = lookup.file;
  }

  void Fetch(const HubFile& file) {
    const auto download = [&] {
      transfer_.Download(file, cache_.Incomplete(file), cache_.Blob(file));
    };
    cache_.Store(file, download, options_.progress);
  }

  std::vector<HubFile> FindWeights() {
    const auto exists = [&](const std::string& file_name) {
      const std::optional<HubFile> file = Find(file_name);
      if (file && file_name.ends_with(".json")) Fetch(*file);  // An index is about to be read.
      return file.has_value();
    };
    const std::optional<WeightFiles> picked =
        has_config_ ? PickWeightFiles(cache_.Snapshot(commit_), exists) : std::nullopt;
    if (!picked && Find(kAdapterConfigFile)) return {};
    if (!picked) {
      throw BadInput(name_.Text(),
                     " has no safetensors weights that transformers would load: ", "neither ",
                     kSingleWeightFile, " nor ", kWeightIndexFile,
                     "; name a revision that has them, or save the model with transformers");
    }
    std::vector<HubFile> weights;
    for (const auto& [file_name, tensors] : picked->tensors_by_file) {
      std::optional<HubFile> file = Find(file_name);
      if (!file) {
        throw Error(ErrorKind::kNotFound, name_.Text(), " lacks ", file_name, ", which ",
                    picked->listing, " names; try another revision");
      }
      weights.push_back(*std::move(file));
    }
    return weights;
  }

  const HubName& name_;
  const PullOptions& options_;
  const RepositoryCache& cache_;
  Transfer transfer_;
  std::string commit_;
  bool has_config_ = false;
  std::map<std::string, std::optional<HubFile>> found_;
};

// Whether the snapshot has the file. With no hub to ask, a link's target says what hash to expect.
bool HasSoundFile(const RepositoryCache& cache, const std::string& commit,
                  const std::string& file_name, const Progress& progress) {
  const Path path = cache.Snapshot(commit) / file_name;
  if (!Exists(path)) return false;
  std::error_code ignored;
  const HubFile file{.name = file_name,
                     .commit = commit,
                     .etag = std::filesystem::read_symlink(path, ignored).filename().string(),
                     .size = InputFile(path).size()};
  if ((IsGitHash(file.etag) || IsLfsHash(file.etag)) && !cache.Holds(file, progress)) {
    throw BadInput(path.string(), ": does not match its hash; unset HF_HUB_OFFLINE and pull again");
  }
  return true;
}

PulledModel PullOffline(const HubName& name, const PullOptions& options,
                        const RepositoryCache& cache) {
  const auto missing = [&](std::string_view what) {
    return Error(ErrorKind::kNotFound, cache.root().string(), " lacks ", what, " of ", name.Text(),
                 ", and downloads are off; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE");
  };
  const std::string commit = cache.ReadRef(name.revision).value_or("");
  const auto exists = [&](const std::string& file_name) {
    return HasSoundFile(cache, commit, file_name, options.progress);
  };
  if (commit.empty() || (!exists(kConfigFile) && !exists(kAdapterConfigFile)))
    throw missing(kConfigFile);
  for (const char* file_name : OptionalFiles()) exists(file_name);
  PulledModel model{.folder = cache.Snapshot(commit), .commit = commit};
  CheckSettings(model.folder, options);
  if (exists(kAdapterConfigFile) && !exists(kAdapterWeightFile)) throw missing(kAdapterWeightFile);
  if (HoldsOnlyAdapter(model.folder)) return model;

  const std::optional<WeightFiles> picked = PickWeightFiles(model.folder, exists);
  if (!picked) throw missing("the weights");
  for (const auto& [file_name, tensors] : picked->tensors_by_file) {
    if (!exists(file_name)) throw missing(file_name);
    model.weight_hashes[file_name] =
        CachedFileHash(InputFile(model.folder / file_name), options.progress);
  }
  return model;
}

}  // namespace

PulledModel Pull(const HubName& name, const PullOptions& options) {
  // Both parts become paths, and the name may have come in a message.
  const std::optional<HubName> parsed = HubName::Parse(name.Text());
  if (!parsed || parsed->repository != name.repository) {
    throw BadInput('"', name.Text(), "\" is not a hub name");
  }
  const RepositoryCache cache(options.cache.empty() ? HubCacheFolder() : options.cache,
                              name.repository);
  return IsHubOffline() ? PullOffline(name, options, cache)
                        : OnlinePull(name, options, cache).Run();
}

}  // namespace reprofarm
