// The settings of a LoRA adapter, as peft writes them to adapter_config.json.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/checkpoint/adapter/module_patterns.h"

namespace reprofarm {

// A `module` here is a name as the adapter's tensors have it, without peft's prefix.
class AdapterConfig {
 public:
  // Throws ErrorKind::kBadInput for anything that is not plain LoRA.
  explicit AdapterConfig(const Path& folder);

  // Returns the folder or hub name of the model that the adapter was trained on. Throws if the
  // config names none.
  std::string BaseName() const;
  // Returns the revision of that model, or else "main".
  std::string BaseRevision() const;

  bool Targets(const std::string& module) const;
  // Whether the adapter has its own copy of the module, which is then tied to no other.
  bool Copies(const std::string& module) const { return copied_.HasMatch(module); }
  int64_t Rank(const std::string& module) const;
  // The factor of the product of the module's two matrices.
  float Scale(const std::string& module) const;

  // Returns every setting that can change a weight, for content hashes. Its wording never changes.
  const std::string& CanonicalText() const { return canonical_text_; }

 private:
  // A number that some modules override.
  struct Setting {
    double Of(const std::string& module) const;

    double usual = 0;
    ModulePatterns patterns;
    std::vector<std::pair<double, JsonValue>> overrides;  // For each pattern.
  };

  Setting ReadSetting(std::string_view key, std::string_view patterns_key,
                      double (*read)(const JsonValue&));

  JsonValue json_;
  std::string canonical_text_;
  Setting rank_;
  Setting alpha_;
  bool is_rank_stabilized_ = false;
  std::optional<ModulePatterns> targeted_;  // Without it, every module may be a target.
  ModulePatterns excluded_;
  ModulePatterns copied_;
  std::set<std::string> layers_;  // The targets' layers, in decimal. It is empty for all layers.
};

}  // namespace reprofarm
