#include "model/checkpoint/adapter/merged_rows.h"

#include <algorithm>
#include <array>

namespace reprofarm {
namespace {

// Columns are summed in strips of a fixed width, which the compiler turns into vectors. Each column
// has its own sum, so the width changes no bit.
constexpr int64_t kStripColumns = 32;

std::vector<float> ReadAllOf(const RowReader& reader, int64_t first, int64_t rows,
                             int64_t columns) {
  std::vector<float> values(rows * columns);
  reader.ReadFloats(first, {.data = values.data(), .rows = rows, .columns = columns});
  return values;
}

class MergedRows final : public RowReader {
 public:
  MergedRows(std::shared_ptr<const RowReader> base, LowRankUpdate update)
      : base_(std::move(base)), update_(std::move(update)) {}

  DType type() const override { return DType::kF32; }

  void ReadFloats(int64_t first, const Matrix& out) const override {
    base_->ReadFloats(first, out);
    const int64_t rank = update_.rank;
    const std::vector<float> left = ReadAllOf(*update_.left, first, out.rows, rank);
    std::vector<float> right = ReadAllOf(*update_.right, 0, rank, out.columns);
    right.resize(right.size() + kStripColumns);  // The last strip may reach past the last row.
    for (int64_t row = 0; row < out.rows; ++row) {
      for (int64_t start = 0; start < out.columns; start += kStripColumns) {
        std::array<float, kStripColumns> sums{};
        for (int64_t j = 0; j < rank; ++j) {
          const float factor = left[(row * rank) + j];
          const float* strip = &right[(j * out.columns) + start];
#pragma GCC unroll 32
          for (int64_t i = 0; i < kStripColumns; ++i) sums[i] += factor * strip[i];
        }
        float* weights = out.Row(row) + start;
        for (int64_t i = 0; i < std::min(kStripColumns, out.columns - start); ++i) {
          weights[i] = Canonical(weights[i] + (sums[i] * update_.scale));
        }
      }
    }
  }

 private:
  std::shared_ptr<const RowReader> base_;
  LowRankUpdate update_;
};

}  // namespace

std::shared_ptr<const RowReader> ReadMergedRows(std::shared_ptr<const RowReader> base,
                                                LowRankUpdate update) {
  return std::make_shared<MergedRows>(std::move(base), std::move(update));
}

}  // namespace reprofarm
