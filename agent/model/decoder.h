// One forward pass of a Llama decoder, written once for every back end.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "agent/model/weights.h"

namespace reprofarm {

// An operation's output, which the hook may read, fingerprint or corrupt before the next one runs.
struct TracePoint {
  static constexpr int64_t kOutsideLayers = -1;

  int64_t layer;
  std::string_view operation;
  Matrix output;
};
using TraceHook = std::function<void(const TracePoint&)>;

inline constexpr std::string_view kLogitsOperation = "logits";

// The tokens of one pass, from any number of sequences. A token's earlier positions must be in this
// pass or in the cache.
struct Pass {
  std::vector<int32_t> tokens;
  std::vector<TokenPlace> places;
  std::vector<int32_t> logit_rows;  // The tokens whose logits are wanted.
};

struct DecoderCapacity {
  int64_t rows = 0;        // Tokens in a pass.
  int64_t logit_rows = 0;  // Rows of logits in a pass.
  int64_t positions = 0;   // The length of the longest sequence.
  int64_t slots = 0;       // Of the KV cache; a multiple of kKeyBlock.
};

// Owns the KV cache and the activations. The back end and the weights must outlive it.
class Decoder {
 public:
  Decoder(Backend& backend, const ModelWeights& weights, const DecoderCapacity& capacity,
          TraceHook hook);

  // Returns [logit_rows, vocabulary], valid until the next pass.
  Matrix Forward(const Pass& pass);

 private:
  void Attention(int64_t layer, const Matrix& hidden);
  void FeedForward(int64_t layer, const Matrix& hidden);
  Matrix Logits(const Matrix& hidden, int64_t rows);
  Matrix Normalize(const Matrix& x, const DeviceMatrix& gain);
  Matrix Project(const Matrix& x, const Linear& linear, const DeviceMatrix& out);
  // Returns `output`.
  Matrix Trace(int64_t layer, std::string_view operation, const Matrix& output) const;

  Backend& backend_;
  const ModelWeights& weights_;
  const ModelConfig& config_;
  TraceHook hook_;

  DeviceArray<Rotation> rope_table_;
  DeviceMatrix keys_;    // A row for each layer.
  DeviceMatrix values_;  // Likewise.
  int64_t slots_;

  DeviceArray<int32_t> tokens_;
  DeviceArray<TokenPlace> places_;
  DeviceArray<int32_t> logit_rows_;
  DeviceMatrix hidden_;
  DeviceMatrix normalized_;
  DeviceMatrix qkv_;
  DeviceMatrix attended_;
  DeviceMatrix gate_up_;
  DeviceMatrix gated_;
  DeviceMatrix branch_;  // What a block adds to `hidden_`.
  DeviceMatrix logits_;
};

}  // namespace reprofarm
