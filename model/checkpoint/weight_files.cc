#include "model/checkpoint/weight_files.h"

#include <algorithm>
#include <climits>

#include "model/config/model_json.h"

namespace reprofarm {
namespace {

constexpr std::string_view kWeightsEnding = ".safetensors";
constexpr std::string_view kIndexEnding = ".safetensors.index.json";

// Returns a checked file name, without "./" and doubled slashes, so that one file has one name.
std::string NameWithinFolder(const JsonValue& value, std::string_view noun) {
  const std::string& text = value.String();
  if (text.find('\0') != std::string::npos) throw value.Bad("the ", noun, "'s name holds a NUL");
  if (text.size() > PATH_MAX) {
    throw value.Bad("the ", noun, "'s name is longer than ", PATH_MAX, " bytes");
  }
  const Path name = text;
  if (name.is_absolute() || std::ranges::find(name, "..") != name.end()) {
    throw value.Bad("the ", noun, " \"", text, "\" lies outside the model's folder");
  }
  return name.lexically_normal().string();
}

Error NotSafetensors(const JsonValue& value) {
  return value.Bad('"', value.String(),
                   "\" is not a safetensors file; save the model with transformers");
}

WeightFiles ListedBy(const Path& folder, const std::string& listing) {
  WeightFiles files{.listing = listing};
  if (!listing.ends_with(kIndexEnding)) {
    files.tensors_by_file.try_emplace(listing);
    return files;
  }
  const JsonValue map = ReadModelJson(folder / listing).Get("weight_map");
  for (const auto& [tensor, file] : map.Members()) {
    const std::string name = NameWithinFolder(file, "shard");
    if (!name.ends_with(kWeightsEnding)) throw NotSafetensors(file);
    files.tensors_by_file[name].push_back(tensor);
  }
  if (files.tensors_by_file.empty()) throw map.Bad("names no shard");
  return files;
}

}  // namespace

bool IsListed(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::optional<WeightFiles> PickWeightFiles(const Path& folder,
                                           const std::function<bool(const std::string&)>& exists) {
  const JsonValue config = ReadModelJson(folder / kConfigFile, kMaxConfigBytes);
  if (const auto named = config.Find("transformers_weights")) {
    const std::string name = NameWithinFolder(*named, "file");
    if (!name.ends_with(kWeightsEnding) && !name.ends_with(kIndexEnding)) {
      throw NotSafetensors(*named);
    }
    if (!exists(name)) throw named->Bad("the model has no file \"", name, '"');
    return ListedBy(folder, name);
  }
  for (const char* name : {kSingleWeightFile, kWeightIndexFile}) {
    if (exists(name)) return ListedBy(folder, name);
  }
  return std::nullopt;
}

}  // namespace reprofarm
