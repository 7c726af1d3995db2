// Downloads models from the Hugging Face hub into the cache that its own tools use.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/crypto.h"
#include "base/progress.h"
#include "base/system/files.h"

namespace reprofarm {

struct HubName {
  std::string repository;         // "ORG/NAME" or "NAME".
  std::string revision = "main";  // A branch, a tag or a whole commit hash.

  // Parses "REPOSITORY[@REVISION]". Returns nothing if the text cannot be a hub name.
  static std::optional<HubName> Parse(std::string_view text);
  // The inverse of Parse. It leaves out "@main".
  std::string Text() const;
};

enum class PullScope { kEverything, kWithoutWeights };

struct PullOptions {
  Path cache;  // Empty for HubCacheFolder().
  PullScope scope = PullScope::kEverything;
  // Counts the bytes of one file at a time, and is also called during waits for other processes and
  // between tries. To stop the pull, it may throw anything but ErrorKind::kUnavailable.
  Progress progress = NoProgress;
  // Called once the config and the tokenizer are in the snapshot, unless it has no config because
  // it is only an adapter. It may throw.
  std::function<void(const Path& snapshot)> check_before_weights;
};

struct PulledModel {
  Path folder;  // The snapshot, as an absolute path.
  std::string commit;
  // The SHA-256 of each weight file, by the name that PickWeightFiles gives it, in either scope.
  // It is empty for a repository with only an adapter, whose weights either scope fetches.
  std::map<std::string, Digest> weight_hashes;
  int64_t downloaded_bytes = 0;
};

// Brings the files that reprofarm reads into the cache, and verifies those that are there already.
// It always asks the hub, unless HF_HUB_OFFLINE is set. Any number of threads and processes may
// pull at once. After a failure, what has arrived stays for the next pull to continue.
//
// Throws ErrorKind::kDenied for a gated repository, a bad token or an untrusted certificate;
// kNotFound for an unknown or private repository, an unknown revision or a missing file;
// kUnavailable if the hub is out of reach or keeps sending wrong bytes; and kBadInput for a
// repository that reprofarm cannot use, a bad variable, or a full or unwritable cache.
PulledModel Pull(const HubName& name, const PullOptions& options);

}  // namespace reprofarm
