#include "model/engine/workspace.h"

#include <algorithm>
#include <cstddef>

namespace reprofarm {
namespace {

// Hands out consecutive pieces of a buffer.
class BufferDivider {
 public:
  explicit BufferDivider(void* buffer) : buffer_(static_cast<std::byte*>(buffer)) {}

  template <typename T>
  T* Take(int64_t count) {
    constexpr int64_t kAlignment = 256;
    T* piece = buffer_ == nullptr ? nullptr : reinterpret_cast<T*>(buffer_ + used_);
    used_ += RoundUp(count * int64_t{sizeof(T)}, kAlignment);
    return piece;
  }

  Matrix TakeMatrix(int64_t rows, int64_t columns) {
    return {.data = Take<float>(rows * columns), .rows = rows, .columns = columns};
  }

  // Two matrices in the same memory.
  std::pair<Matrix, Matrix> TakeShared(int64_t rows, int64_t first_columns,
                                       int64_t second_columns) {
    auto* data = Take<float>(rows * std::max(first_columns, second_columns));
    return {{.data = data, .rows = rows, .columns = first_columns},
            {.data = data, .rows = rows, .columns = second_columns}};
  }

  int64_t used() const { return used_; }

 private:
  std::byte* buffer_;
  int64_t used_ = 0;
};

}  // namespace

int64_t DecoderCapacity::Slots() const {
  int64_t slots = 0;
  for (const int64_t length : lengths) slots += RoundUp(length, kSlotMultiple);
  return slots;
}

Workspace::Workspace(const DeviceModel& model, const DecoderCapacity& capacity, void* buffer) {
  const ModelConfig& config = model.config();
  const Heads& heads = config.heads;
  const int64_t rows = capacity.rows;
  BufferDivider divider(buffer);
  tokens = divider.Take<int32_t>(rows);
  positions = divider.Take<int32_t>(rows);
  places = divider.Take<TokenPlace>(rows);
  logit_rows = divider.Take<int32_t>(capacity.logit_rows);
  rotations = divider.Take<Rotation>(capacity.Positions() * heads.size / 2);

  const KvCache shape =
      model.arithmetic().attention.cache_shape(model.backend(), heads, capacity.Slots());
  caches.resize(config.layers);
  for (KvCache& cache : caches)
    cache = shape.PlacedAt(divider.Take<std::byte>(shape.StoredBytes()));
  partials =
      divider.Take<float>(capacity.Slots() / kKeyBlock * heads.queries * heads.PartialSize());

  hidden = divider.TakeMatrix(rows, config.hidden);
  normalized = divider.TakeMatrix(rows, config.hidden);
  branch = divider.TakeMatrix(rows, config.hidden);
  std::tie(qkv, up) = divider.TakeShared(rows, heads.QkvColumns(), config.UpColumns());
  std::tie(attended, activated) =
      divider.TakeShared(rows, heads.queries * heads.size, config.feed_forward);
  logits = divider.TakeMatrix(capacity.logit_rows, config.vocabulary);
  scratch = divider.Take<std::byte>(model.ScratchBytes(rows, capacity.logit_rows));
  bytes = divider.used();
}

}  // namespace reprofarm
