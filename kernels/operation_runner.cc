#include "kernels/operation_runner.h"

namespace reprofarm {

Matrix OperationRunner::NewMatrix(int64_t rows, int64_t columns) {
  const auto& array = arrays_.emplace_back(*backend_, rows * columns * ElementBytes(DType::kF32));
  return {.data = reinterpret_cast<float*>(array.data()), .rows = rows, .columns = columns};
}

Tensor OperationRunner::SetWeights(DeviceWeights stored, int64_t rows) {
  return SetPreparedWeights(multiplier_->Prepare(std::move(stored)), rows);
}

Tensor OperationRunner::SetPreparedWeights(DeviceWeights prepared, int64_t rows) {
  const Tensor w = SetTable(std::move(prepared));
  scratch_ = backend_->Allocate(multiplier_->ScratchBytes(w, rows));
  return w;
}

KvCache OperationRunner::NewCache(const Heads& heads, int64_t slots) {
  const KvCache shape = arithmetic_->attention.cache_shape(*backend_, heads, slots);
  const KvCache cache = shape.PlacedAt(arrays_.emplace_back(*backend_, shape.StoredBytes()).data());
  StartCache(*backend_, cache);
  return cache;
}

AttentionInput OperationRunner::NewSequence(const Heads& heads, const Matrix& qkv) {
  std::vector<TokenPlace> places(qkv.rows);
  for (int32_t i = 0; i < qkv.rows; ++i) places[i] = {.position = i, .first_slot = 0};
  return {.heads = heads,
          .qkv = qkv,
          .places = NewArray(places),
          .cache = NewCache(heads, RoundUp(qkv.rows, kSlotMultiple)),
          .positions = qkv.rows};
}

AttentionInput OperationRunner::LastRow(AttentionInput sequence, bool is_step) {
  const int64_t last = sequence.qkv.rows - 1;
  sequence.qkv = sequence.qkv.Rows(last, 1);
  sequence.places += last;
  if (is_step) {
    const Heads& heads = sequence.heads;
    sequence.partials =
        NewMatrix(sequence.cache.slots / kKeyBlock, heads.queries * heads.PartialSize()).data;
  }
  return sequence;
}

}  // namespace reprofarm
