// The inputs of a case that is one operation, on a device.
#pragma once

#include <string>
#include <vector>

#include "base/system/files.h"
#include "kernels/operation_runner.h"
#include "proto/suite.pb.h"

namespace reprofarm {

struct SingleInputs {
  OperationRunner runner;
  std::string name;             // Of the operation.
  Operation operation;          // Its output has a shape, but no memory yet.
  std::vector<Tensor> tensors;  // What the input digest covers.
};

// Generates the inputs, or reads them from the file in `uploads` that the case names.
SingleInputs MakeInputs(Backend& backend, const v1::Case& spec, const Path& uploads);

// Returns the generator of a product's x. Stream 0 gives the case's own x; soaks use others.
Generator ActivationGenerator(const v1::GemmCase& gemm, uint64_t stream);

}  // namespace reprofarm
