// One forward pass of a decoder, written once for every family and back end.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kernels/trace.h"
#include "model/engine/workspace.h"

namespace reprofarm {

// The tokens of one pass, from any number of sequences. Those of one sequence are neighbours, at
// consecutive positions. They start at position 0, or where the sequence's last pass ended.
struct Pass {
  std::vector<int32_t> tokens;
  std::vector<TokenId> ids;
  std::vector<int32_t> logit_rows;  // The tokens whose logits are wanted, ascending.

  // Whether each token is the only one of its sequence, and its logits are wanted.
  bool IsStep() const;
};

// A Decoder owns the KV cache and the activations. The model must have made room for them with
// MakeRoom, and must outlive the decoder.
class Decoder {
 public:
  // Both hooks are optional. `on_layer` is called as each layer starts, except in a replayed step.
  struct Hooks {
    Tracer tracer;
    std::function<void(int64_t layer)> on_layer;
  };

  Decoder(DeviceModel& model, const DecoderCapacity& capacity, Hooks hooks);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  // A traced pass throws unless every operation's ordinal is below this.
  static int64_t OrdinalBound(const ModelConfig& config) { return (16 * config.layers) + 8; }

  // Returns the logits, [logit_rows, vocabulary], which are valid until the next pass.
  Matrix Forward(const Pass& pass);

 private:
  // The names in a trace of a linear layer's product and of the operation that follows it.
  struct Names {
    std::string_view product;
    std::string_view then;
  };

  void Compute(int64_t logit_rows);
  void Embed();
  void SelfAttention(const LayerWeights& weights);
  void PrepareHeads(const LayerWeights& weights, const AttentionInput& input);
  void FeedForward(const LayerWeights& weights);
  void Logits(int64_t rows);
  // Adds the projection of `x`, normalised if there is a norm, to the residual stream.
  void AddBranch(const Matrix& x, const Linear& linear, const std::optional<NormWeights>& norm,
                 Names names);
  Matrix Normalize(const Matrix& x, const NormWeights& norm, std::string_view name, void* rounded);
  void Project(const Matrix& x, const Linear& linear, const Matrix& y, const Elementwise& then,
               Names names);
  // Do runs an operation and shows it to the tracer. Run only runs it, and Show only shows it.
  void Run(const Operation& operation);
  void Do(std::string_view name, const Operation& operation);
  void Show(const TraceHook& hook, std::string_view name, const Operation& operation) const;
  // Returns the rows of a workspace matrix that this pass uses.
  Matrix Used(const Matrix& matrix) const { return matrix.Rows(0, rows_); }

  DeviceModel& model_;
  Backend& backend_;
  const ModelConfig& config_;
  DecoderCapacity capacity_;
  std::vector<int32_t> first_slots_;  // For each sequence.
  Hooks hooks_;
  DeviceArray<std::byte> buffer_;
  Workspace space_;
  // Where an operation that feeds a product may leave its output, rounded. A tracer must see those
  // outputs, so this is null if there is one.
  void* rounded_;

  // The state of the current pass.
  int64_t rows_ = 0;
  bool is_step_ = false;
  int64_t layer_ = TracePoint::kOutsideLayers;
  int64_t ordinal_ = 0;
  std::vector<TokenId> ids_;  // One for each row that is being computed.
  std::vector<TokenId> logit_ids_;

  // Decoding steps are short and make the same calls, so one is recorded and then replayed.
  std::function<void()> replay_step_;
  int64_t recorded_rows_ = 0;
};

}  // namespace reprofarm
