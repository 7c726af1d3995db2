// The tensors that a config calls for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/config/config.h"

namespace reprofarm {

// A tensor's role in the decoder. Tensors that share a part and an input are stacked.
enum class Part {
  kEmbedding,
  kPositions,
  kAttentionNorm,
  kQkv,
  kQueryNorm,
  kKeyNorm,
  kAttentionOut,
  kAttentionOutNorm,
  kFeedForwardNorm,
  kUp,  // The gate too, if there is one.
  kDown,
  kDownNorm,
  kFinalNorm,
  kHead,
};

struct TensorSpec {
  std::string name;  // As in a Hugging Face checkpoint.
  Part part = Part::kEmbedding;
  bool is_bias = false;
  bool is_matrix = false;
  bool is_transposed = false;  // Stored as [columns, rows].
  int64_t rows = 1;            // N, or 1 for a vector.
  int64_t columns = 0;         // K.

  std::vector<int64_t> StoredShape() const;
};

inline constexpr const char* kHeadTensor = "lm_head.weight";

// What the name of every tensor but the head starts with, unless a checkpoint leaves it out.
std::string_view TensorPrefix(const Family& family);

std::vector<TensorSpec> LayerTensors(const ModelConfig& config, int64_t layer);
// Returns the tensors outside the layers, the embedding first.
std::vector<TensorSpec> OuterTensors(const ModelConfig& config);
// Returns all tensors, in the order in which seeded models number them.
std::vector<TensorSpec> ModelTensors(const ModelConfig& config);

// Whether a checkpoint's tensor is one that old versions of transformers stored and new ones skip.
bool IsStaleBuffer(std::string_view name);

int64_t CountParameters(const ModelConfig& config);

}  // namespace reprofarm
