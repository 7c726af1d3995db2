// A LoRA adapter, and what it does to the tensors of its base.
#pragma once

#include <memory>
#include <string>

#include "base/crypto.h"
#include "base/progress.h"
#include "model/checkpoint/adapter/adapter_config.h"
#include "model/checkpoint/row_reader.h"

namespace reprofarm {

// The files of an adapter. Here and below, a failure throws ErrorKind::kBadInput.
class Adapter {
 public:
  explicit Adapter(const Path& folder);

  const AdapterConfig& config() const { return config_; }
  const SafetensorsFile& weights() const { return weights_; }
  // Returns its settings and the hash of its weights, for content hashes.
  std::string CanonicalText(const Progress& progress) const;

 private:
  AdapterConfig config_;
  SafetensorsFile weights_;
};

// Hands out an adapter's tensors to those of one model. The adapter must outlive the readers.
class AdapterTensors {
 public:
  AdapterTensors(const Adapter& adapter, const ModelConfig& model);

  // Whether the adapter changes this tensor.
  bool Changes(const std::string& name) const { return index_.HasAnyBelow(ModuleOf(name)); }
  // Notes that the base has one tensor under two names.
  void Tie(const std::string& one, const std::string& other);
  // Returns the rows of `base`, as the adapter replaces or updates them.
  std::shared_ptr<const RowReader> Apply(const Storage& storage,
                                         std::shared_ptr<const RowReader> base);
  // Throws if a tensor of the adapter found no place.
  void RefuseRest() const;

 private:
  const AdapterConfig& config_;
  TensorIndex index_;
};

}  // namespace reprofarm
