#include "agent/model/workspace.h"

#include <algorithm>
#include <cstddef>

namespace reprofarm {
namespace {

// Hands out consecutive pieces of a buffer.
class Carver {
 public:
  explicit Carver(void* buffer) : buffer_(static_cast<std::byte*>(buffer)) {}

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

Workspace::Workspace(const DeviceModel& model, const DecoderCapacity& capacity, void* buffer) {
  const ModelConfig& config = model.config();
  const Heads& heads = config.heads;
  const int64_t rows = capacity.rows;
  Carver carver(buffer);
  tokens = carver.Take<int32_t>(rows);
  positions = carver.Take<int32_t>(rows);
  places = carver.Take<TokenPlace>(rows);
  logit_rows = carver.Take<int32_t>(capacity.sequences);
  rotations = carver.Take<Rotation>(capacity.positions * heads.size / 2);

  keys = carver.TakeMatrix(config.layers, capacity.slots * heads.keys * heads.size);
  values = carver.TakeMatrix(config.layers, capacity.slots * heads.keys * heads.PaddedSize());
  partials = carver.Take<float>(capacity.slots / kKeyBlock * heads.queries * heads.PartialSize());

  hidden = carver.TakeMatrix(rows, config.hidden);
  normalized = carver.TakeMatrix(rows, config.hidden);
  branch = carver.TakeMatrix(rows, config.hidden);
  std::tie(qkv, up) = carver.TakeShared(rows, heads.QkvColumns(), config.UpColumns());
  std::tie(attended, activated) =
      carver.TakeShared(rows, heads.queries * heads.size, config.feed_forward);
  logits = carver.TakeMatrix(capacity.sequences, config.vocabulary);
  scratch = carver.Take<std::byte>(model.ScratchBytes(rows, capacity.sequences));
  bytes = carver.used();
}

}  // namespace reprofarm
