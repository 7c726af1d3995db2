// Adds LoRA's product to a matrix of weights, in the order that docs/checkpoints.md defines.
#pragma once

#include <memory>

#include "model/checkpoint/row_reader.h"

namespace reprofarm {

struct LowRankUpdate {
  std::shared_ptr<const RowReader> left;   // [N, rank]
  std::shared_ptr<const RowReader> right;  // [rank, K]
  int64_t rank = 0;
  float scale = 0;
};

std::shared_ptr<const RowReader> ReadMergedRows(std::shared_ptr<const RowReader> base,
                                                LowRankUpdate update);

}  // namespace reprofarm
