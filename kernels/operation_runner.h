// Runs single operations outside a decoder, and owns the memory of their operands.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/operation.h"

namespace reprofarm {

// The views that a runner returns are valid while it lives. It must not outlive its back end.
class OperationRunner {
 public:
  // Throws ErrorKind::kNotFound if the device lacks the arithmetic.
  OperationRunner(Backend& backend, std::string_view arithmetic)
      : backend_(&backend),
        multiplier_(OpenMultiplier(backend, arithmetic)),
        arithmetic_(&ArithmeticNamed(arithmetic)) {}

  Backend& backend() const { return *backend_; }
  Multiplier& multiplier() const { return *multiplier_; }

  // The new matrix is filled with kPoisonByte.
  Matrix NewMatrix(int64_t rows, int64_t columns);
  // Copies `values` to the device. Returns null if there are none.
  template <typename T>
  T* NewArray(const std::vector<T>& values) {
    if (values.empty()) return nullptr;
    auto& array = arrays_.emplace_back(*backend_, std::ssize(values) * int64_t{sizeof(T)});
    array.Upload(std::as_bytes(std::span(values)));
    return reinterpret_cast<T*>(array.data());
  }
  // Prepares the runner's one matrix of weights, for products of up to `rows` rows.
  Tensor SetWeights(DeviceWeights stored, int64_t rows);
  Tensor SetPreparedWeights(DeviceWeights prepared, int64_t rows);
  // Makes room for products of `w` with up to so many choices.
  void ReserveForExperts(const ExpertStack& w, int64_t choices) {
    scratch_ = backend_->Allocate(multiplier_->ExpertScratchBytes(w, choices));
  }
  // Takes ownership of a lookup table, which needs no preparation.
  Tensor SetTable(DeviceWeights table) { return weights_.emplace(std::move(table)).view(); }

  // Makes an empty cache for the runner's arithmetic.
  KvCache NewCache(const Heads& heads, int64_t slots);
  // Makes an input with an empty cache, whose rows are positions 0, 1, 2... of one sequence.
  AttentionInput NewSequence(const Heads& heads, const Matrix& qkv);
  // Narrows `sequence` to its last row. `is_step` adds `partials`, as in a decoding step.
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
