#include "agent/worker/pinned_model.h"

#include <fnmatch.h>

#include <algorithm>

#include "model/checkpoint/locate.h"
#include "model/hub/hub.h"

namespace reprofarm {
namespace {

class Search {
 public:
  Search(const v1::ModelCase& model, const Progress& progress)
      : model_(model), progress_(progress) {}

  // Each Try method returns whether it found the model. One broken copy must not hide a good one.
  bool TrySource(std::unique_ptr<ModelSource> source) {
    result_.found_hash = source->ContentHash(progress_);
    if (result_.found_hash == model_.content_hash()) result_.source = std::move(source);
    return result_.source != nullptr;
  }

  bool TryFolder(const Path& folder) {
    try {
      return TrySource(OpenCheckpoint(folder));
    } catch (const Error& error) {
      causes_.emplace_back(error.what());
      return false;
    }
  }

  // The hub's hashes are compared with the pinned one before any weights are fetched.
  bool TryHub(HubName name, const Path& cache) {
    try {
      if (!model_.commit().empty()) name = ParseHubName(Cat(name.repository, '@', model_.commit()));
      const PulledModel listed =
          Pull(name, {.cache = cache, .scope = PullScope::kWithoutWeights, .progress = progress_});
      if (DescribeCheckpoint(listed.folder, listed.weight_hashes)->ContentHash(progress_) !=
          model_.content_hash()) {
        throw BadInput("the hub's ", name.Text(), " is not the submitter's");
      }
      name.revision = listed.commit;
      return TryFolder(Pull(name, {.cache = cache, .progress = progress_}).folder);
    } catch (const Error& error) {
      causes_.insert(causes_.begin(), error.what());
      return false;
    }
  }

  PinnedModel Finish(std::string_view advice) && {
    if (!result_.found_hash.empty()) return std::move(result_);
    if (causes_.empty())
      causes_.push_back(
          Cat("the model ", model_.model(), " is not in the agent's --models folders"));
    throw Error(ErrorKind::kNotFound, causes_.front(), advice);
  }

 private:
  static HubName ParseHubName(const std::string& text) {
    const std::optional<HubName> name = HubName::Parse(text);
    if (!name) throw BadInput('"', text, "\" is not a hub name");
    return *name;
  }

  const v1::ModelCase& model_;
  const Progress& progress_;
  PinnedModel result_;
  std::vector<std::string> causes_;
};

bool MayPull(const ModelAccess& access, const HubName& name) {
  return !access.roots.empty() &&
         std::ranges::any_of(access.pull_patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name.repository.c_str(), 0) == 0;
         });
}

}  // namespace

PinnedModel FindPinnedModel(const v1::ModelCase& model, const ModelAccess& access,
                            const Progress& progress) {
  Search search(model, progress);
  if (IsSeeded(model.model())) {
    search.TrySource(OpenSeededModel(model.model(), model.seed()));
    return std::move(search).Finish("");
  }
  const bool is_found =
      std::ranges::any_of(FindCheckpoints(model.model(), access.roots, model.commit()),
                          [&](const Path& folder) { return search.TryFolder(folder); });
  const std::optional<HubName> name = HubName::Parse(model.model());
  if (is_found || !name) return std::move(search).Finish("");
  if (!MayPull(access, *name))
    return std::move(search).Finish("; pull it there, or allow it with the agent's --pull");
  search.TryHub(*name, access.roots.front());
  return std::move(search).Finish("");
}

}  // namespace reprofarm
