// Any one operation of a back end, with its operands, as a value: what a trace shows and a replay
// runs. Like the views of tensor.h, these own nothing.
#pragma once

#include <variant>

#include "kernels/arithmetic.h"
#include "kernels/multiplier.h"

namespace reprofarm {

// Each struct holds the arguments of one method of DeviceOperations, which describes it.
struct Lookup {
  Tensor table;
  const int32_t* indices = nullptr;
  Matrix out;
};

struct Normalization {
  Matrix x;
  Norm norm;
  Matrix out;
};

struct ElementwiseOperation {
  Matrix y;
  Elementwise operation;
};

struct HeadPreparation {
  AttentionInput input;
  HeadSteps steps;
};

struct Attention {
  AttentionInput input;
  Matrix out;
};

// Samples from one row of logits. The one element of `out` is the token, as a float.
struct TokenDraw {
  Matrix logits;
  Draw draw;
  Matrix out;
};

using Operation =
    std::variant<Product, Lookup, Normalization, ElementwiseOperation, HeadPreparation, Attention,
                 Routing, ExpertProduct, ExpertSum, Convolution, DeltaRule, TokenDraw>;

// Returns the matrix that the operation writes. For a product, that is y.
Matrix OutputOf(Operation operation);
Operation WithOutput(Operation operation, const Matrix& output);

// Runs the operation. `multiplier` belongs to `arithmetic`, and `scratch` is its scratch memory.
void Perform(Backend& backend, const Arithmetic& arithmetic, Multiplier& multiplier,
             const Operation& operation, void* scratch);

// Makes one visitor of several functions.
template <typename... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};
template <typename... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace reprofarm
