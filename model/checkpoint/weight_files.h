// The files of a checkpoint, and which of them hold its weights.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/system/files.h"

namespace reprofarm {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kSingleWeightFile = "model.safetensors";
inline constexpr const char* kWeightIndexFile = "model.safetensors.index.json";
inline constexpr const char* kQuantizationFile = "hf_quant_config.json";
inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightFile = "adapter_model.safetensors";
inline constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";
// The files that may hold a chat template, or the special tokens that it uses.
inline constexpr std::array kChatFiles = {"chat_template.jinja", "chat_template.json",
                                          "tokenizer_config.json", "special_tokens_map.json",
                                          kToolTemplateFile};

// Whether the path exists. A dangling link counts, so that opening it reports what is missing.
bool IsListed(const Path& path);

struct WeightFiles {
  // The file that says which tensors there are: the index, or else the only weight file.
  std::string listing;
  // Each weight file's name within the folder, and the tensors that the index places in it.
  std::map<std::string, std::vector<std::string>> tensors_by_file;
};

// The files that transformers would load: what config.json names in `transformers_weights`, else
// the single file, else the index's shards. None if the checkpoint has none of these.
//
// `exists` is asked about the single file and the index, and not about shards. An index is read
// from `folder` once `exists` has said yes. Throws ErrorKind::kBadInput for a name that leaves the
// folder or is not that of a safetensors file.
std::optional<WeightFiles> PickWeightFiles(const Path& folder,
                                           const std::function<bool(const std::string&)>& exists);

}  // namespace reprofarm
