// One forward pass of a decoder, written once for every family and back end.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "model/engine/blocks/pass_runner.h"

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

  // Every traced operation's ordinal is below this.
  static int64_t OrdinalBound(const ModelConfig& config) {
    return PassRunner::OrdinalBound(config);
  }
  // The name in a trace of the operation that gives the logits their final values.
  static std::string_view LastOperation(const ModelConfig& config);

  // Returns the logits, [logit_rows, vocabulary], which are valid until the next pass.
  Matrix Forward(const Pass& pass);

 private:
  void Compute();
  void Embed(PassRunner& pass) const;
  void Logits(PassRunner& pass) const;
  bool CanReplaySteps() const;

  DeviceModel& model_;
  Backend& backend_;
  const ModelConfig& config_;
  Hooks hooks_;
  DeviceArray<std::byte> buffer_;
  Workspace space_;

  // The current pass.
  bool is_step_ = false;
  std::vector<TokenId> ids_;
  std::vector<TokenId> logit_ids_;

  // Decoding steps are short and make the same calls, so one is recorded and then replayed.
  std::function<void()> replay_step_;
  size_t recorded_rows_ = 0;
};

}  // namespace reprofarm
