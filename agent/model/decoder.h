// One forward pass of a decoder, written once for every family and back end.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "agent/model/workspace.h"

namespace reprofarm {

// An operation's output, valid during the hook's call. Where a product's kernel does the next
// operation too, the hook sees both outputs after it: the same kernel runs with a hook as without.
struct TracePoint {
  static constexpr int64_t kOutsideLayers = -1;

  int64_t layer;
  std::string_view operation;
  Matrix output;
};
using TraceHook = std::function<void(const TracePoint&)>;

// The tokens of one pass, from any number of sequences. A token's earlier positions must be in this
// pass or in the cache.
struct Pass {
  std::vector<int32_t> tokens;
  std::vector<TokenPlace> places;
  std::vector<int32_t> logit_rows;  // The tokens whose logits are wanted: at most one a sequence.

  // Whether each token is the only one of its sequence.
  bool IsStep() const { return logit_rows.size() == tokens.size(); }
};

// Owns the KV cache and the activations. The model must have made room for them, and outlive it.
class Decoder {
 public:
  // Both are optional. `on_layer` is told of the start of each layer, at least where that is slow.
  struct Hooks {
    TraceHook trace;
    std::function<void(int64_t layer)> on_layer;
  };

  Decoder(DeviceModel& model, const DecoderCapacity& capacity, Hooks hooks);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  // Returns [logit_rows, vocabulary], valid until the next pass.
  Matrix Forward(const Pass& pass);

 private:
  // The names that the trace gives a linear layer's output and what is made of it.
  struct Names {
    std::string_view product;
    std::string_view then;
  };

  void Compute(int64_t logit_rows);
  void Embed();
  void Attention(const LayerWeights& weights);
  void PrepareHeads(const LayerWeights& weights, const AttentionInput& input);
  void FeedForward(const LayerWeights& weights);
  void Logits(int64_t rows);
  // Adds the projection of `x`, normalised if there is a norm, to the residual stream.
  void AddBranch(const Matrix& x, const Linear& linear, const std::optional<NormWeights>& norm,
                 Names names);
  Matrix Normalize(const Matrix& x, const NormWeights& norm, std::string_view name);
  void Project(const Matrix& x, const Linear& linear, const Matrix& y, const Elementwise& then,
               Names names);
  void Trace(std::string_view operation, const Matrix& output) const;
  // The rows of this pass.
  Matrix Used(const Matrix& matrix) const { return matrix.Rows(0, rows_); }

  DeviceModel& model_;
  Backend& backend_;
  const ModelConfig& config_;
  DecoderCapacity capacity_;
  Hooks hooks_;
  DeviceArray<std::byte> buffer_;
  Workspace space_;

  // Of the pass in hand.
  int64_t rows_ = 0;
  bool is_step_ = false;
  int64_t layer_ = TracePoint::kOutsideLayers;

  // Steps are short and alike, so one is recorded and replayed.
  std::function<void()> replay_step_;
  int64_t recorded_rows_ = 0;
};

}  // namespace reprofarm
