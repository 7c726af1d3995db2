// The operands of a gated delta layer, which keeps a state of fixed size for each sequence in place
// of a cache. The rows of one sequence must be neighbours, at consecutive positions. A state is
// ignored at position 0, so it needs no clearing. These own no memory.
#pragma once

#include <cstdint>

#include "kernels/math/ordered.h"
#include "kernels/tensor.h"

namespace reprofarm {

inline constexpr int kMaxTaps = 16;
inline constexpr int kMaxDeltaKeySize = 128;
// A sum over a key's elements has this many partial sums, which take runs of elements in turn.
inline constexpr int kDeltaLanes = 8;
inline constexpr int kDeltaRun = 4;

// Locates one row of activations in its sequence and in its pass.
struct StatePlace {
  int32_t position = 0;
  int32_t state = 0;    // The index of its sequence's state.
  int32_t earlier = 0;  // The rows of its sequence that come before it in the pass.
  int32_t later = 0;    // Those that come after it.
};

// Convolves each column with its own taps over the latest positions, and applies SiLU.
struct Convolution {
  Matrix x;
  const float* weights = nullptr;  // [columns][taps], with the oldest position's first.
  int32_t taps = 0;                // From 2 to kMaxTaps.
  const StatePlace* places = nullptr;
  float* history = nullptr;  // The latest rows of x: [state][position % (taps - 1)][columns].
  Matrix out;

  REPROFARM_HOST_DEVICE float* Remembered(StatePlace place, int32_t back) const {
    const int64_t kept = taps - 1;
    return history + (((place.state * kept) + ((place.position - back) % kept)) * x.columns);
  }

  // The row of x that is `back` positions before this one. Before position 0 it is null, for zeros.
  REPROFARM_HOST_DEVICE const float* Input(StatePlace place, int64_t row, int32_t back) const {
    if (back > place.position) return nullptr;
    return back <= place.earlier ? x.Row(row - back) : Remembered(place, back);
  }

  REPROFARM_HOST_DEVICE void Compute(int64_t row, int64_t column) const {
    float sum = 0.0F;
    for (int32_t tap = 0; tap < taps; ++tap) {
      const float* input = Input(places[row], row, taps - 1 - tap);
      sum = Fma(input == nullptr ? 0.0F : input[column], weights[(column * taps) + tap], sum);
    }
    out.Row(row)[column] = Canonical(Activate(Activation::kSilu, sum));
  }

  // Whether the history must take this row, once all outputs are computed.
  REPROFARM_HOST_DEVICE bool Remembers(int64_t row) const { return places[row].later < taps - 1; }
};

// A row has the query heads, then as many key heads, then the value heads.
struct DeltaHeads {
  int64_t keys = 0;
  int64_t values = 0;    // A multiple of `keys`.
  int64_t key_size = 0;  // A multiple of kDeltaRun, and at most kMaxDeltaKeySize.
  int64_t value_size = 0;

  int64_t ValueColumns() const { return values * value_size; }
  int64_t Columns() const { return (2 * keys * key_size) + ValueColumns(); }
  int64_t StateSize() const { return key_size * ValueColumns(); }
};

// The gated delta rule. For each value head and token, with a state S of [key_size, value_size]:
// S is scaled by the decay, k (v - Sᵀk)ᵀ times the strength is added to it, and Sᵀq is the output.
struct DeltaRule {
  DeltaHeads heads;
  Matrix qkv;
  Matrix gates;  // A row has the logits of each value head's strength, and then of its time step.
  const float* log_rates = nullptr;    // For each value head.
  const float* step_biases = nullptr;  // For each value head.
  const StatePlace* places = nullptr;
  const int32_t* first_rows = nullptr;  // For each of the pass's sequences.
  int64_t sequences = 0;
  float* states = nullptr;  // [state][value head][key_size][value_size]
  Matrix out;

  // These all take a value head.
  REPROFARM_HOST_DEVICE const float* Query(int64_t row, int64_t head) const {
    return qkv.Row(row) + (head / (heads.values / heads.keys) * heads.key_size);
  }
  REPROFARM_HOST_DEVICE const float* Key(int64_t row, int64_t head) const {
    return Query(row, head) + (heads.keys * heads.key_size);
  }
  REPROFARM_HOST_DEVICE const float* Value(int64_t row, int64_t head) const {
    return qkv.Row(row) + (2 * heads.keys * heads.key_size) + (head * heads.value_size);
  }
  REPROFARM_HOST_DEVICE float* State(StatePlace place, int64_t head) const {
    return states + (((place.state * heads.values) + head) * heads.key_size * heads.value_size);
  }
  REPROFARM_HOST_DEVICE float* Output(int64_t row, int64_t head) const {
    return out.Row(row) + (head * heads.value_size);
  }
  REPROFARM_HOST_DEVICE float Strength(int64_t row, int64_t head) const {
    return Sigmoid(gates.Row(row)[head]);
  }
  REPROFARM_HOST_DEVICE float Decay(int64_t row, int64_t head) const {
    const float step = Softplus(gates.Row(row)[heads.values + head] + step_biases[head]);
    return Exp(-(Exp(log_rates[head]) * step));
  }

  REPROFARM_HOST_DEVICE float OutputScale() const {
    return 1.0F / Sqrt(static_cast<float>(heads.key_size));
  }
};

}  // namespace reprofarm
