// The operands of a layer with experts, of which each token takes a few. These own no memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/operands.h"

namespace reprofarm {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxChoices = 32;    // The experts that one token may take.
inline constexpr int kRoutingLanes = 32;  // Interleaved partial sums of a router's softmax.

// The experts that each token takes. A row has the index and the weight of each, as pairs of
// floats. Choices are numbered by token first.
struct Choices {
  Matrix pairs;
  int64_t experts = 0;

  REPROFARM_HOST_DEVICE int64_t PerToken() const { return pairs.columns / 2; }
  REPROFARM_HOST_DEVICE int64_t Count() const { return pairs.rows * PerToken(); }

  // An index that a fault has put out of range reads as 0, since it will address memory.
  REPROFARM_HOST_DEVICE int32_t Expert(int64_t choice) const {
    const float index = pairs.data[2 * choice];
    return index >= 0 && index < static_cast<float>(experts) ? static_cast<int32_t>(index) : 0;
  }
  REPROFARM_HOST_DEVICE float Weight(int64_t choice) const { return pairs.data[(2 * choice) + 1]; }
};

// Chooses the experts with the largest logits, the largest first, and weighs them by a softmax. Of
// equal logits the lowest index comes first. If a token has a logit that is not finite, it takes
// the first experts, with weights of NaN.
struct Routing {
  Matrix logits;  // [tokens, experts]
  Choices out;
  bool renormalizes = false;  // The softmax is over the chosen experts, not over all.
  // The last expert takes no part in that. It is every token's last choice, and its weight is the
  // sigmoid of its logit.
  bool has_shared_expert = false;
  const float* expert_scales = nullptr;  // If set, each weight is multiplied by its expert's.

  REPROFARM_HOST_DEVICE int Candidates() const {
    return static_cast<int>(logits.columns) - (has_shared_expert ? 1 : 0);
  }
  REPROFARM_HOST_DEVICE int Chosen() const {
    return static_cast<int>(out.PerToken()) - (has_shared_expert ? 1 : 0);
  }

  REPROFARM_HOST_DEVICE void Store(int64_t token, int64_t rank, int expert, float weight) const {
    float* pair = out.pairs.Row(token) + (2 * rank);
    pair[0] = static_cast<float>(expert);
    pair[1] = Canonical(expert_scales == nullptr ? weight : weight * expert_scales[expert]);
  }
};

// The weights of all experts of one product: whole tensors of one shape, evenly spaced in memory.
struct ExpertStack {
  Tensor first;
  int64_t count = 0;

  int64_t Stride() const { return RoundUp(first.StoredBytes(), 256); }
  int64_t StoredBytes() const { return count * Stride(); }
  Tensor Expert(int64_t index) const {
    return first.PlacedAt(static_cast<std::byte*>(first.data) + (index * Stride()));
  }
};

// For each choice, the product of a row of x and the chosen expert's weights, with the bits that
// the arithmetic's Product gives.
struct ExpertProduct {
  Matrix x;  // A token's row has K elements, or K for each of its choices.
  Choices choices;
  ExpertStack w;
  const float* bias = nullptr;  // [experts][N], or null.
  Matrix y;                     // A token's row has N elements for each of its choices.
  Elementwise then;             // kNone or a gate.
  // These two are as in Product, with the rows of XByRow and ByChoice.
  bool x_is_rounded = false;
  void* rounded = nullptr;
  // Set it if another product has read the choices since they were written. A back end may then
  // start to fetch the weights early.
  bool has_settled_choices = false;

  Matrix XByRow() const { return {x.data, x.Elements() / w.first.columns, w.first.columns}; }
  int64_t ChoicesPerRowOfX() const { return choices.Count() / XByRow().rows; }
  // Views y, or the output of `then`, with a row for each choice.
  Matrix ByChoice(const Matrix& matrix) const {
    return {matrix.data, choices.Count(), matrix.columns / choices.PerToken()};
  }
};

// Adds up each token's experts' outputs, times their weights, in the order of its choices.
struct ExpertSum {
  Matrix y;
  Choices choices;
  Matrix out;
  bool adds = false;  // The sum is added to `out`, and does not replace it.

  REPROFARM_HOST_DEVICE void Store(float sum, float& result) const {
    result = Canonical(adds ? result + sum : sum);
  }
};

// Kernels that compute an ExpertProduct without telling the host the choices. The type of the
// weights selects `ordered`, `integer` or `block`.
class GroupedProducts {
 public:
  virtual ~GroupedProducts() = default;

  virtual int64_t ScratchBytes(const ExpertStack& w, int64_t choices) const = 0;
  virtual void Multiply(const ExpertProduct& product, void* scratch) = 0;
};

}  // namespace reprofarm
