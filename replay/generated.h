// The generated inputs of a product or another single operation. Agents compute on them, and the
// coordinator works out from them what it expects.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/operation_runner.h"
#include "kernels/tensor_cores/exact_values.h"
#include "proto/suite.pb.h"

namespace reprofarm {

struct SingleInputs {
  OperationRunner runner;
  std::string name;             // Of the operation.
  Operation operation;          // Its output has a shape, but no memory yet.
  std::vector<Tensor> tensors;  // What the input digest covers.
};

// The case is a [[gemm]] with no file of tensors. The product's y has no memory yet.
Product GenerateProduct(OperationRunner& runner, const v1::Case& spec);
void GenerateOperation(const v1::OperationCase& spec, SingleInputs& inputs);

// Returns the generator of a product's x. Stream 0 gives the case's own x; soaks use others.
Generator ActivationGenerator(const v1::GemmCase& gemm, uint64_t stream);

// For a product with `values = "exact"`.
ExactValues ExactValuesOf(const v1::Case& spec);

// The elements of a product's y that the coordinator recomputes: those where some rows and some
// columns cross. The seed picks them, but the first and the last are always among them.
struct Sample {
  static constexpr int64_t kSide = 32;  // The most rows, and the most columns.

  explicit Sample(const v1::GemmCase& gemm);

  // The row-major indices of the elements, ascending.
  std::vector<int64_t> Elements(const v1::GemmCase& gemm) const;

  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

// The product of the sample's rows alone, whose y is the sample. The values are not exact ones.
Product GenerateSampleProduct(OperationRunner& runner, const v1::GemmCase& gemm);

}  // namespace reprofarm
