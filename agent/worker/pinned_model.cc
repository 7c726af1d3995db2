#include "agent/worker/pinned_model.h"

#include <fnmatch.h>

#include <algorithm>

#include "model/checkpoint/adapter/adapter_config.h"
#include "model/checkpoint/locate.h"
#include "model/hub/hub.h"

namespace reprofarm {
namespace {

HubName ParseHubName(const std::string& text) {
  const std::optional<HubName> name = HubName::Parse(text);
  if (!name) throw BadInput('"', text, "\" is not a hub name");
  return *name;
}

// Each Try method returns whether it found the model. One broken copy must not hide a good one.
// Where `adapter` is not empty, it is the folder of an adapter whose base is wanted.
class Search {
 public:
  Search(const v1::ModelCase& model, const ModelAccess& access, const Progress& progress)
      : model_(model), access_(access), progress_(progress) {}

  bool TrySource(std::unique_ptr<ModelSource> source) {
    result_.found_hash = source->ContentHash(progress_);
    if (result_.found_hash == model_.content_hash()) result_.source = std::move(source);
    return result_.source != nullptr;
  }

  // Tries the agent's folders, and then the hub if its flags allow that.
  bool TryName(const std::string& name, const std::string& revision, const Path& adapter) {
    if (TryFolders(name, revision, adapter)) return true;
    const std::optional<HubName> hub_name = HubName::Parse(name);
    if (!hub_name) return false;
    if (MayPull(*hub_name)) return TryHub(*hub_name, revision, adapter);
    advice_ = "; pull it there, or allow it with the agent's --pull";
    return false;
  }

  PinnedModel Finish() && {
    if (!result_.found_hash.empty()) return std::move(result_);
    if (causes_.empty())
      causes_.push_back(
          Cat("the model ", model_.model(), " is not in the agent's --models folders"));
    throw Error(ErrorKind::kNotFound, causes_.front(), advice_);
  }

 private:
  bool TryFolders(const std::string& name, const std::string& revision, const Path& adapter) {
    return std::ranges::any_of(FindCheckpoints(name, access_.roots, revision),
                               [&](const Path& folder) { return TryFolder(folder, adapter); });
  }

  bool TryFolder(const Path& folder, const Path& adapter) {
    try {
      if (!HoldsOnlyAdapter(folder)) return TrySource(OpenCheckpoint(folder, adapter));
      return adapter.empty() && TryBases(folder);
    } catch (const Error& error) {
      causes_.emplace_back(error.what());
      return false;
    }
  }

  // The base's name comes from a file, so it is held to the same rules as a name in a case.
  bool TryBases(const Path& adapter) {
    const AdapterConfig config(adapter);
    const std::string base = config.BaseName();
    if (TryFolders(TidyPath(adapter / base).string(), "", adapter) ||
        TryName(base, config.BaseRevision(), adapter)) {
      return true;
    }
    causes_.push_back(Cat("the base ", base, " of the adapter ", model_.model(),
                          " is not in the agent's --models folders"));
    return false;
  }

  // The hub's hashes are compared with the pinned one before a checkpoint's weights are fetched.
  bool TryHub(HubName name, const std::string& revision, const Path& adapter) {
    const Path& cache = access_.roots.front();
    try {
      if (!revision.empty()) name = ParseHubName(Cat(name.repository, '@', revision));
      const PulledModel listed =
          Pull(name, {.cache = cache, .scope = PullScope::kWithoutWeights, .progress = progress_});
      if (listed.weight_hashes.empty()) return adapter.empty() && TryBases(listed.folder);
      if (DescribeCheckpoint(listed.folder, listed.weight_hashes, adapter)
              ->ContentHash(progress_) != model_.content_hash()) {
        throw BadInput("the hub's ", name.Text(), " is not the submitter's");
      }
      name.revision = listed.commit;
      return TryFolder(Pull(name, {.cache = cache, .progress = progress_}).folder, adapter);
    } catch (const Error& error) {
      causes_.insert(causes_.begin(), error.what());
      return false;
    }
  }

  bool MayPull(const HubName& name) const {
    return !access_.roots.empty() &&
           std::ranges::any_of(access_.pull_patterns, [&](const std::string& pattern) {
             return fnmatch(pattern.c_str(), name.repository.c_str(), 0) == 0;
           });
  }

  const v1::ModelCase& model_;
  const ModelAccess& access_;
  const Progress& progress_;
  PinnedModel result_;
  std::vector<std::string> causes_;
  std::string_view advice_;
};

}  // namespace

PinnedModel FindPinnedModel(const v1::ModelCase& model, const ModelAccess& access,
                            const Progress& progress) {
  Search search(model, access, progress);
  if (IsSeeded(model.model())) {
    search.TrySource(OpenSeededModel(model.model(), model.seed()));
  } else {
    search.TryName(model.model(), model.commit(), {});
  }
  return std::move(search).Finish();
}

}  // namespace reprofarm
