// The operands of norms, element-wise operations and products. These own no memory.
#pragma once

#include <cstdint>

#include "kernels/math/ordered.h"
#include "kernels/tensor.h"

namespace reprofarm {

// RMSNorm, or LayerNorm if there is a bias.
struct Norm {
  const float* gain = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  void* rounded = nullptr;  // See Product::x_is_rounded.
  // With a width, it works in place on parts of each row: `parts` neighbouring ones, from column
  // `first` on. They share the gains, and nothing is rounded.
  int64_t width = 0;
  int64_t first = 0;
  int64_t parts = 1;

  REPROFARM_HOST_DEVICE int64_t Width(const Matrix& x) const {
    return width == 0 ? x.columns : width;
  }
  REPROFARM_HOST_DEVICE float* Part(const Matrix& matrix, int64_t row, int64_t part) const {
    return matrix.Row(row) + first + (part * width);
  }

  // `centered` is element i less the row's mean, which is +0 for RMSNorm.
  REPROFARM_HOST_DEVICE float Finish(float centered, float inverse_rms, int64_t i) const {
    const float scaled = Normalized(centered, inverse_rms, gain[i]);
    return bias == nullptr ? scaled : Canonical(scaled + bias[i]);
  }
};

// An operation that makes each element of `out` from one or two elements of a matrix y. Only kScale
// and kCap may have y itself as `out`.
struct Elementwise {
  enum class Kind {
    kNone,
    kAdd,       // out[i] + y[i]
    kScale,     // y[i] * constant
    kCap,       // tanh(y[i] / constant) * constant
    kActivate,  // activation(y[i])
    kGate,      // activation(y[2i]) * y[2i + 1]
    // The kinds below are never the `then` of a Product.
    kClampedGate,     // ClampedGate(y[2i], y[2i + 1], constant, steepness)
    kTimesActivated,  // out[i] * activation(y[i])
    kTimesSigmoid,    // out[i] * sigmoid(y[i])
  };

  Kind kind = Kind::kNone;
  Matrix out;
  float constant = 0;
  Activation activation = Activation::kSilu;
  float steepness = 0;

  // The elements of y that make one of `out`.
  REPROFARM_HOST_DEVICE int Arity() const {
    return kind == Kind::kGate || kind == Kind::kClampedGate ? 2 : 1;
  }
  bool ReadsOut() const {
    return kind == Kind::kAdd || kind == Kind::kTimesActivated || kind == Kind::kTimesSigmoid;
  }

  // Updates one element of `out`. Only the two gates use `second`.
  REPROFARM_HOST_DEVICE void Apply(float first, float second, float& result) const {
    if (kind == Kind::kClampedGate) {
      result = Canonical(ClampedGate(first, second, constant, steepness));
    } else if (kind == Kind::kTimesActivated) {
      result = Canonical(result * Activate(activation, first));
    } else if (kind == Kind::kTimesSigmoid) {
      result = Canonical(result * Sigmoid(first));
    } else {
      ApplyAfterProduct(first, second, result);
    }
  }

  // The same for the kinds that a product may do, which keeps the other code out of its kernels.
  REPROFARM_HOST_DEVICE void ApplyAfterProduct(float first, float second, float& result) const {
    switch (kind) {
      case Kind::kNone:
      case Kind::kClampedGate:
      case Kind::kTimesActivated:
      case Kind::kTimesSigmoid:
        return;
      case Kind::kAdd:
        result = Canonical(result + first);
        return;
      case Kind::kScale:
        result = Canonical(first * constant);
        return;
      case Kind::kCap:
        result = Canonical(SoftCap(first, constant));
        return;
      case Kind::kActivate:
      case Kind::kGate:
        result = Canonical(Activate(activation, first) * (kind == Kind::kGate ? second : 1.0F));
        return;
    }
  }
};

// Asks an `integer` product to check its sums against the weights' checksums.
struct SelfCheck {
  static constexpr int64_t kNoFlip = -1;

  // [M], or null for no check. A row's residual is set to zero if its sums are right.
  uint64_t* residuals = nullptr;

  // For drills and tests: flips one bit in the accumulators of y[m,n], before they are checked and
  // rounded. `flip_bit` indexes the bits of all of that output's accumulators, and wraps round.
  int64_t flip_m = kNoFlip;
  int64_t flip_n = 0;
  int flip_bit = 0;

  // Applies the flip, for kernels whose one accumulator is the whole sum.
  int64_t WithFlip(int64_t sum, int64_t m, int64_t n) const {
    return m == flip_m && n == flip_n ? sum ^ (int64_t{1} << (flip_bit % 64)) : sum;
  }
};

// y = x wᵀ + bias, and then an operation on y, which a back end may do in the same kernel.
struct Product {
  Matrix x;
  Tensor w;                     // Whole, in the back end's WeightLayout.
  const float* bias = nullptr;  // [N], or null.
  Matrix y;
  Elementwise then;
  // Whether the back end may leave y unwritten. Set it only together with `then`.
  bool y_is_scratch = false;
  SelfCheck check;

  // An operation whose output is the x of a `block` product may be given that product's scratch
  // memory as `rounded`. A back end may then round its output into that memory, in place of writing
  // it. The product must then have this flag.
  bool x_is_rounded = false;
  void* rounded = nullptr;  // For the output of a `block` product's `then`, which is not kAdd.

  // Returns the value to store in column n, given the complete sum.
  REPROFARM_HOST_DEVICE float Finish(float total, int64_t n) const {
    return Canonical(bias == nullptr ? total : total + bias[n]);
  }
};

}  // namespace reprofarm
