// The operands of a product in host memory, and what a back end makes of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/kernels/support.h"

namespace reprofarm {

struct Operands {
  int64_t m;
  int64_t n;
  int64_t k;
  DType dtype;
  std::vector<float> x;
  std::vector<std::byte> w;
  std::vector<float> bias;
  Elementwise then;  // Without its output.
  std::vector<float> out_before;
  bool y_is_scratch = false;

  std::string Describe() const {
    return Cat("M=", m, " N=", n, " K=", k, " dtype=", static_cast<int>(dtype),
               " then=", static_cast<int>(then.kind));
  }
};

// Of any type and any kind of values, with a bias or without.
Operands MakeOperands(Random& random, int64_t m, int64_t n, int64_t k);
Operands WithEpilogue(Random& random, Operands operands, const Elementwise& then);
// Small, with sizes at and around those of the kernels' tiles.
Operands RaggedOperands(uint64_t seed);
// One row of each, in FP32.
Operands DotOperands(const std::vector<float>& x, const std::vector<float>& w);

// y, and then the output of what follows it. A spare row on each side shows a store out of bounds.
std::vector<float> Multiply(Backend& backend, const Operands& operands,
                            std::string_view arithmetic = "ordered", const SelfCheck& check = {});

}  // namespace reprofarm
