#include "kernels/operation_runner.h"

namespace reprofarm {

Matrix OperationRunner::NewMatrix(int64_t rows, int64_t columns) {
  const auto& array = arrays_.emplace_back(*backend_, rows * columns * ElementBytes(DType::kF32));
  return {.data = reinterpret_cast<float*>(array.data()), .rows = rows, .columns = columns};
}

Tensor OperationRunner::SetWeights(DeviceWeights stored, int64_t rows) {
  const Tensor w = SetTable(multiplier_->Prepare(std::move(stored)));
  scratch_ = backend_->Allocate(multiplier_->ScratchBytes(w, rows));
  return w;
}

AttentionInput OperationRunner::NewSequence(const Heads& heads, const Matrix& qkv) {
  std::vector<TokenPlace> places(qkv.rows);
  for (int32_t i = 0; i < qkv.rows; ++i) places[i] = {.position = i, .first_slot = 0};
  const int64_t slots = RoundUp(qkv.rows, kKeyBlock);
  const int64_t bytes = heads.CacheBytes(arithmetic_->attention.cache_type, slots);
  std::byte* cache = arrays_.emplace_back(*backend_, 2 * bytes).data();
  return {.heads = heads,
          .qkv = qkv,
          .places = NewArray(places),
          .cache = {.keys = cache, .values = cache + bytes, .slots = slots},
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
