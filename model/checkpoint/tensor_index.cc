#include "model/checkpoint/tensor_index.h"

#include <algorithm>
#include <array>

namespace reprofarm {
namespace {

// The modules that may stand among the decoder's own, in a checkpoint that does not set it apart.
constexpr auto kOtherModules = std::to_array<std::string_view>(
    {"visual", "vision_tower", "audio_tower", "multi_modal_projector", "embed_vision",
     "embed_audio", "mtp", "v_head", "value_head", "score"});

std::string_view FirstModule(std::string_view name) { return name.substr(0, name.find('.')); }

bool RemovePrefix(std::string_view& name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  return true;
}

// torch.compile puts each module that it compiles below one named _orig_mod.
std::string WithoutCompiledModules(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    if (RemovePrefix(name, "_orig_mod.")) continue;
    const std::string_view part = name.substr(0, FirstModule(name).size() + 1);
    plain += part;
    name.remove_prefix(part.size());
  }
  return plain;
}

// Versions of transformers put "model." before a wrapper's "language_model.", after it, or both.
bool RemoveWrapper(std::string_view& name) {
  bool is_wrapped = false;
  while (RemovePrefix(name, "model.language_model.") || RemovePrefix(name, "language_model.")) {
    is_wrapped = true;
  }
  return is_wrapped;
}

}  // namespace

void FileTensor::ExpectShape(const Shape& shape, std::string_view source) const {
  if (stored->shape == shape) return;
  throw Bad("has shape ", ShapeText(stored->shape), ", but ", source, " calls for ",
            ShapeText(shape));
}

std::string FileTensor::Read(int64_t first, int64_t count) const {
  if (first < 0 || count < 0 || count > stored->bytes - first) {
    throw Error(ErrorKind::kInternal, "a read leaves the tensor ", stored->name);
  }
  std::string bytes = file->file().Read(stored->offset + first, count);
  file->CheckUnchanged();
  return bytes;
}

DecoderNames::DecoderNames(const ModelConfig& config) : prefix_(TensorPrefix(config.family)) {
  for (const std::vector<TensorSpec>& specs : {OuterTensors(config), LayerTensors(config, 0)}) {
    for (const TensorSpec& spec : specs) {
      std::string_view name = spec.storage.front().name;
      if (RemovePrefix(name, prefix_)) modules_.emplace(FirstModule(name));
    }
  }
}

void DecoderNames::Observe(std::string_view name) {
  const std::string plain = WithoutCompiledModules(name);
  std::string_view rest = plain;
  has_prefix_ |= rest.starts_with(prefix_);
  has_wrapper_ |= RemoveWrapper(rest);
}

std::optional<std::string> DecoderNames::Translate(std::string_view name) const {
  const std::string plain = WithoutCompiledModules(name);
  std::string_view rest = plain;
  const bool is_wrapped = RemoveWrapper(rest);
  if (FirstModule(rest) == FirstModule(kHeadTensor)) return std::string(rest);
  const bool is_prefixed = RemovePrefix(rest, prefix_);
  const std::string_view module = FirstModule(rest);
  if (!modules_.contains(module)) {
    const bool is_beside_decoder = has_wrapper_ ? !is_wrapped : has_prefix_ && !is_prefixed;
    if (is_beside_decoder || std::ranges::count(kOtherModules, module) != 0) return std::nullopt;
  }
  return Cat(prefix_, rest);
}

void TensorIndex::Add(const std::string& name, const FileTensor& tensor) {
  if (!entries_.emplace(name, Entry{.tensor = tensor}).second) {
    throw tensor.Bad("is in the checkpoint twice");
  }
}

bool TensorIndex::HasAnyBelow(std::string_view module) const {
  const std::string prefix = Cat(module, '.');
  const auto next = entries_.lower_bound(prefix);
  return next != entries_.end() && next->first.starts_with(prefix);
}

std::optional<FileTensor> TensorIndex::Find(const std::string& name) const {
  const auto entry = entries_.find(name);
  return entry == entries_.end() ? std::nullopt : std::optional(entry->second.tensor);
}

FileTensor TensorIndex::Take(const std::string& name, std::string_view source) {
  if (const std::optional<FileTensor> tensor = TakeIfAny(name)) return *tensor;
  throw Missing(name, source);
}

Error TensorIndex::Missing(const std::string& name, std::string_view source) const {
  return BadInput(listing_.string(), ": tensor \"", name, "\" is missing, and ", source,
                  " calls for it");
}

std::optional<FileTensor> TensorIndex::TakeIfAny(const std::string& name) {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) return std::nullopt;
  entry->second.is_taken = true;
  return entry->second.tensor;
}

void TensorIndex::RefuseRest(std::string_view complaint) const {
  for (const auto& [name, entry] : entries_) {
    if (!entry.is_taken) throw entry.tensor.Bad(complaint);
  }
}

std::string ModuleOf(std::string_view tensor) {
  constexpr std::string_view kEnding = ".weight";
  if (tensor.ends_with(kEnding)) tensor.remove_suffix(kEnding.size());
  return std::string(tensor);
}

}  // namespace reprofarm
