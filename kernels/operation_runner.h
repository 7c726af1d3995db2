// The memory and the arithmetic for one operation outside a decoder.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/operation.h"

namespace reprofarm {

// What it hands out lasts as long as it does. It must not outlive its back end.
class OperationRunner {
 public:
  // Throws ErrorKind::kNotFound if the device lacks the arithmetic.
  OperationRunner(Backend& backend, std::string_view arithmetic)
      : backend_(&backend),
        multiplier_(OpenMultiplier(backend, arithmetic)),
        arithmetic_(&ArithmeticNamed(arithmetic)) {}

  Backend& backend() const { return *backend_; }
  Multiplier& multiplier() const { return *multiplier_; }

  // Starts out poisoned.
  Matrix NewMatrix(int64_t rows, int64_t columns);
  // Null for no values.
  template <typename T>
  T* NewArray(const std::vector<T>& values) {
    if (values.empty()) return nullptr;
    auto& array = arrays_.emplace_back(*backend_, std::ssize(values) * int64_t{sizeof(T)});
    array.Upload(std::as_bytes(std::span(values)));
    return reinterpret_cast<T*>(array.data());
  }
  // Prepares the runner's one matrix of weights, for products of up to `rows` rows.
  Tensor SetWeights(DeviceWeights stored, int64_t rows);
  // Keeps it as it is.
  Tensor SetTable(DeviceWeights table) { return weights_.emplace(std::move(table)).view(); }

  // With an empty cache, for rows that are positions 0, 1, 2 and so on of one sequence.
  AttentionInput NewSequence(const Heads& heads, const Matrix& qkv);
  // The same sequence's last row alone. A decoding step may take its key blocks in parallel.
  AttentionInput LastRow(AttentionInput sequence, bool is_step);

  void Run(const Operation& operation) const {
    Perform(*backend_, *arithmetic_, *multiplier_, operation, scratch_.get());
  }

 private:
  Backend* backend_;
  std::unique_ptr<Multiplier> multiplier_;
  const Arithmetic* arithmetic_;
  std::vector<DeviceArray<std::byte>> arrays_;
  std::optional<DeviceWeights> weights_;
  Buffer scratch_;
};

}  // namespace reprofarm
