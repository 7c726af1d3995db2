#include "model/checkpoint/adapter/adapter.h"

#include "base/format/hex.h"
#include "model/checkpoint/adapter/merged_rows.h"
#include "model/checkpoint/file_hash.h"
#include "model/checkpoint/weight_files.h"

namespace reprofarm {
namespace {

Path FindAdapterWeights(const Path& folder) {
  if (IsListed(folder / kAdapterWeightFile)) return folder / kAdapterWeightFile;
  throw BadInput(folder.string(), ": has ", kAdapterConfigFile, " but no ", kAdapterWeightFile,
                 IsListed(folder / "adapter_model.bin")
                     ? "; adapter_model.bin is in another format, so save the adapter with peft"
                     : "; add it, or remove the config if the adapter is merged already");
}

// peft puts a prefix before the whole model, and moves a module's own tensors to `base_layer`.
std::string WithoutPeftModules(std::string name) {
  constexpr std::string_view kPrefix = "base_model.model.";
  constexpr std::string_view kBaseLayer = ".base_layer.";
  if (name.starts_with(kPrefix)) name.erase(0, kPrefix.size());
  if (const size_t place = name.find(kBaseLayer); place != std::string::npos) {
    name.erase(place, kBaseLayer.size() - 1);
  }
  return name;
}

// Returns the module's name as the adapter's config knows it.
std::string StoredModule(const FileTensor& tensor) {
  const std::string name = ModuleOf(WithoutPeftModules(tensor.stored->name));
  return name.substr(0, name.rfind(".lora_"));
}

}  // namespace

Adapter::Adapter(const Path& folder) : config_(folder), weights_(FindAdapterWeights(folder)) {}

std::string Adapter::CanonicalText(const Progress& progress) const {
  const Digest hash = CachedFileHash(weights_.file(), progress);
  weights_.CheckUnchanged();
  return Cat("adapter=", Hex(hash), '\n', config_.CanonicalText());
}

AdapterTensors::AdapterTensors(const Adapter& adapter, const ModelConfig& model)
    : config_(adapter.config()), index_(adapter.weights().file().path()) {
  const SafetensorsFile& file = adapter.weights();
  DecoderNames names(model);
  for (const auto& [name, tensor] : file.tensors()) names.Observe(WithoutPeftModules(name));
  bool is_empty = true;
  for (const auto& [stored_name, tensor] : file.tensors()) {
    const std::optional<std::string> name = names.Translate(WithoutPeftModules(stored_name));
    if (!name) continue;
    index_.Add(*name, {.file = &file, .stored = &tensor});
    is_empty = false;
  }
  if (is_empty) throw BadInput(file.file().path().string(), ": has no tensor for the decoder");
}

// Unless peft copies a module, it loads the adapter's tensor into the one that the pair shares.
void AdapterTensors::Tie(const std::string& one, const std::string& other) {
  for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
    const std::optional<FileTensor> tensor = index_.Find(from);
    if (tensor && !index_.Has(to) && !config_.Copies(StoredModule(*tensor)))
      index_.Add(to, *tensor);
  }
}

std::shared_ptr<const RowReader> AdapterTensors::Apply(const Storage& storage,
                                                       std::shared_ptr<const RowReader> base) {
  if (const std::optional<FileTensor> replacement = index_.TakeIfAny(storage.name)) {
    replacement->ExpectShape(storage.shape, "the base's config.json");
    base = ReadPlainRows(*replacement, storage.is_transposed);
  }
  const std::string module = ModuleOf(storage.name);
  const bool is_table = index_.Has(module + ".lora_embedding_A");
  if (storage.shape.size() != 2 || (!is_table && !index_.Has(module + ".lora_A.weight")))
    return base;

  const FileTensor a = index_.Take(module + (is_table ? ".lora_embedding_A" : ".lora_A.weight"));
  const FileTensor b =
      index_.Take(module + (is_table ? ".lora_embedding_B" : ".lora_B.weight"), kAdapterConfigFile);
  const std::string stored_module = StoredModule(a);
  if (!config_.Targets(stored_module)) {
    throw a.Bad("is for a module that is none of the targets in ", kAdapterConfigFile);
  }
  const int64_t rank = config_.Rank(stored_module);
  // A table's inputs are its rows. A and B have one layout whatever `fan_in_fan_out` says.
  const bool inputs_come_first = is_table || storage.is_transposed;
  const std::string source = Cat(kAdapterConfigFile, " with this base");
  a.ExpectShape({rank, storage.shape[inputs_come_first ? 0 : 1]}, source);
  b.ExpectShape({storage.shape[inputs_come_first ? 1 : 0], rank}, source);
  if (is_table && storage.is_transposed) throw a.Bad("is for a module that is no embedding");
  return ReadMergedRows(std::move(base), {.left = ReadPlainRows(is_table ? a : b, is_table),
                                          .right = ReadPlainRows(is_table ? b : a, is_table),
                                          .rank = rank,
                                          .scale = config_.Scale(stored_module)});
}

void AdapterTensors::RefuseRest() const {
  index_.RefuseRest("is no part of a LoRA adapter for the model in config.json");
}

}  // namespace reprofarm
