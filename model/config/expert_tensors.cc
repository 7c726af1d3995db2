// The tensors of a layer's router and experts.
#include "model/config/tensor_list.h"

namespace reprofarm {
namespace {

struct ExpertNames {
  std::string_view block;  // What the names of the router and of the experts start with.
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";
};

constexpr ExpertNames kUsualNames = {.block = "mlp."};
constexpr ExpertNames kMixtralNames = {
    .block = "block_sparse_moe.", .gate = "w1", .up = "w3", .down = "w2"};

// A checkpoint has either a module for each expert, or one tensor for each product of all of them.
void AddRoutedExperts(const ModelConfig& config, const ExpertNames& names,
                      std::string_view stacked_block, TensorList& list) {
  const int64_t count = config.experts.count - (config.experts.has_shared_expert ? 1 : 0);
  const int64_t wide = config.experts.width;
  const int64_t hidden = config.hidden;
  for (int64_t e = 0; e < count; ++e) {
    const auto add = [&](Part part, std::string_view module, int64_t n, int64_t k,
                         Storage stacked) {
      const Storage own{list.Name(names.block, "experts.", e, '.', module, ".weight"), {n, k}};
      list.AddMatrix(part, n, k, {own, std::move(stacked)}).expert = e;
    };
    const std::string up = list.Name(stacked_block, "experts.gate_up_proj");
    add(Part::kExpertsUp, names.gate, wide, hidden,
        {up, {count, 2 * wide, hidden}, false, 2 * e * wide});
    add(Part::kExpertsUp, names.up, wide, hidden,
        {up, {count, 2 * wide, hidden}, false, ((2 * e) + 1) * wide});
    add(Part::kExpertsDown, names.down, hidden, wide,
        {list.Name(stacked_block, "experts.down_proj"), {count, hidden, wide}, false, e * hidden});
  }
}

// It is one more expert, and its gate is one more row of the router.
void AddSharedExpert(const ModelConfig& config, TensorList& list) {
  const int64_t wide = config.experts.width;
  const auto add = [&](Part part, std::string_view module, int64_t n, int64_t k) {
    list.AddRows(part, Cat("mlp.shared_expert.", module), {0, n, n}, k).expert =
        config.experts.count - 1;
  };
  list.AddLinear(Part::kRouter, "mlp.shared_expert_gate", 1, config.hidden);
  add(Part::kExpertsUp, "gate_proj", wide, config.hidden);
  add(Part::kExpertsUp, "up_proj", wide, config.hidden);
  add(Part::kExpertsDown, "down_proj", config.hidden, wide);
}

// These are stored transposed, and their gates already alternate with the values that they scale.
void AddGptOssExperts(const ModelConfig& config, TensorList& list) {
  const int64_t count = config.experts.count;
  const auto add = [&](Part part, std::string_view module, int64_t n, int64_t k) {
    const std::string name = list.Name("mlp.experts.", module);
    for (int64_t e = 0; e < count; ++e) {
      list.AddMatrix(part, n, k, {{name, {count, k, n}, true, e * n}}).expert = e;
      list.AddVector(part, n, {name + "_bias", {count, n}, false, e}, /*is_bias=*/true).expert = e;
    }
  };
  list.AddLinear(Part::kRouter, "mlp.router", count, config.hidden, /*has_bias=*/true);
  add(Part::kExpertsUp, "gate_up_proj", 2 * config.experts.width, config.hidden);
  add(Part::kExpertsDown, "down_proj", config.hidden, config.experts.width);
}

void AddGemma4Experts(const ModelConfig& config, TensorList& list) {
  list.AddNorm(Part::kDenseOutNorm, "post_feedforward_layernorm_1", config.hidden);
  list.AddValues(Part::kRouterNorm, "router.scale", config.hidden);
  list.AddLinear(Part::kRouter, "router.proj", config.experts.count, config.hidden);
  list.AddValues(Part::kExpertScales, "router.per_expert_scale", config.experts.count);
  list.AddNorm(Part::kExpertsNorm, "pre_feedforward_layernorm_2", config.hidden);
  AddRoutedExperts(config, {.block = ""}, "", list);
  list.AddNorm(Part::kExpertsOutNorm, "post_feedforward_layernorm_2", config.hidden);
}

}  // namespace

void AddExperts(const ModelConfig& config, TensorList& list) {
  const int64_t count = config.experts.count;
  const int64_t hidden = config.hidden;
  switch (config.family.experts) {
    case ExpertStyle::kNone:
      return;
    case ExpertStyle::kQwen3:
      list.AddLinear(Part::kRouter, "mlp.gate", count, hidden);
      return AddRoutedExperts(config, kUsualNames, kUsualNames.block, list);
    case ExpertStyle::kQwen35:
      list.AddLinear(Part::kRouter, "mlp.gate", count - 1, hidden);
      AddRoutedExperts(config, kUsualNames, kUsualNames.block, list);
      return AddSharedExpert(config, list);
    case ExpertStyle::kMixtral:
      list.AddMatrix(Part::kRouter, count, hidden,
                     {{list.Name("block_sparse_moe.gate.weight"), {count, hidden}},
                      {list.Name("mlp.gate.weight"), {count, hidden}}});
      return AddRoutedExperts(config, kMixtralNames, kUsualNames.block, list);
    case ExpertStyle::kGptOss:
      return AddGptOssExperts(config, list);
    case ExpertStyle::kGemma4:
      return AddGemma4Experts(config, list);
  }
}

}  // namespace reprofarm
