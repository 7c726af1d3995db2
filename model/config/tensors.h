// The tensors that a config calls for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/config/config.h"

namespace reprofarm {

// A tensor's role in the decoder. Tensors that share a part are stacked. Weights are fingerprinted
// in this order, so a new part goes after those that existing models have.
enum class Part {
  kHead,
  kEmbedding,
  kPositions,
  kFinalNorm,
  kAttentionNorm,
  kQkv,
  kQueryNorm,
  kKeyNorm,
  kAttentionOut,  // A gated delta layer's too.
  kAttentionOutNorm,
  kFeedForwardNorm,
  kUp,  // The gate too, if there is one.
  kDown,
  kDownNorm,

  kOutputGate,  // Of attention, or of a gated delta layer.
  kSinks,
  kDeltaGates,
  kConvolution,
  kLogRates,
  kStepBiases,
  kDeltaNorm,

  kRouter,
  kExpertsUp,
  kExpertsDown,
  // These are for experts beside a dense block.
  kDenseOutNorm,
  kRouterNorm,
  kExpertScales,
  kExpertsNorm,
  kExpertsOutNorm,

  // These are for layers that have embeddings of their own. The first two are outside the layers.
  kLayerEmbeddings,
  kLayerProjectionNorm,
  kLayerProjection,
  kLayerGate,
  kLayerOut,
  kLayerOutNorm,
  kLayerScale,
};

// How the tensors of a part are held on a device, besides their biases.
enum class Form {
  kTable,    // As they are stored, for looking up rows.
  kLinear,   // As the arithmetic prepares them.
  kExperts,  // The same for each expert.
  kGains,    // As FP32, plus one in families whose gains are stored so.
  kValues,   // As FP32.
};

Form FormOf(Part part);

// One way in which a checkpoint may store a tensor: whole, or as consecutive rows of a larger one.
// Rows are counted through all dimensions but the last, so a stack of experts is one tall matrix.
struct Storage {
  std::string name;  // As transformers writes it for a text model with a head.
  std::vector<int64_t> shape;
  bool is_transposed = false;  // The last two dimensions are swapped before rows are counted.
  int64_t first_row = 0;
};

struct TensorSpec {
  std::vector<Storage> storage;  // The first that a checkpoint has is used.
  Part part = Part::kEmbedding;
  bool is_bias = false;
  bool is_matrix = false;
  int64_t rows = 1;     // N, or 1 for a vector.
  int64_t columns = 0;  // K.
  int64_t expert = 0;

  // Two tensors of a model have the same key only if they have the same values.
  std::pair<std::string, int64_t> Key() const { return {storage[0].name, storage[0].first_row}; }
};

inline constexpr const char* kHeadTensor = "lm_head.weight";

// What the name of every tensor but the head starts with, unless a checkpoint leaves it out.
std::string_view TensorPrefix(const Family& family);

std::vector<TensorSpec> LayerTensors(const ModelConfig& config, int64_t layer);
// Returns the tensors outside the layers, the embedding first.
std::vector<TensorSpec> OuterTensors(const ModelConfig& config);
// Returns all tensors, in the order in which seeded models number them.
std::vector<TensorSpec> ModelTensors(const ModelConfig& config);

// Whether a checkpoint may have this tensor among the decoder's, though transformers never uses it.
bool IsUnusedTensor(const ModelConfig& config, std::string_view name);

int64_t CountParameters(const ModelConfig& config);

}  // namespace reprofarm
