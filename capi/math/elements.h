// Work in which each element is made by itself, so that one loop or one kernel can do any of it.
// Each kind computes element i in Read, and stores it in Write.
#pragma once

#include <variant>

#include "capi/math/array.h"
#include "capi/math/functions.h"
#include "kernels/attention.h"

namespace reprofarm::capi {

// The function is a constant, so that each loop has only the code of its own.
template <ReprofarmFunction kFunction>
struct MapElements {
  Input x;
  Input second;
  Output out;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    return Evaluate(kFunction, x[i], kFunction == kReprofarmPow ? second[i] : 0.0F);
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { out.Store(i, value); }
};

struct Convert {
  Input x;
  Output out;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const { return x[i]; }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { out.Store(i, value); }
};

// An index out of range reads as 0, as it does in Choices.
REPROFARM_HOST_DEVICE int64_t ExpertInRange(int64_t index, int64_t count) {
  return index >= 0 && index < count ? index : 0;
}

struct AddBias {
  Matrix y;
  Input bias;
  const int64_t* experts;  // For each row, or null.
  int64_t expert_count;
  Output out;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    const Cell cell = Cell::Of(i, y.columns);
    const int64_t expert = experts == nullptr ? 0 : ExpertInRange(experts[cell.row], expert_count);
    return y.data[i] + bias[(expert * y.columns) + cell.column];
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { out.Store(i, value); }
};

// Writes the pairs of Choices, whose weights a product does not read.
struct ListChoices {
  const int64_t* experts;
  int64_t expert_count;
  float* pairs;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    return i % 2 == 0 ? static_cast<float>(ExpertInRange(experts[i / 2], expert_count)) : 0.0F;
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { pairs[i] = value; }
};

// `packed` is not scaled: for `block`, it is a tensor's Integers().
struct ExportWeights {
  Tensor packed;
  Output out;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    const Cell cell = Cell::Of(i, packed.columns);
    return packed.Load(cell.row, cell.column);
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { out.Store(i, value); }
};

// Stores the integers of `block` weights, which are FP16 on a GPU and 16-bit integers on a CPU.
struct ImportIntegers {
  Input integers;
  Tensor packed;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const { return integers[i]; }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const {
    const Cell cell = Cell::Of(i, packed.columns);
    packed.StoreBits(cell.row, cell.column,
                     packed.dtype == DType::kF16
                         ? NarrowToF16(value)
                         : static_cast<uint16_t>(static_cast<int16_t>(value)));
  }
};

// One head of one token, where `token` counts through all rows of a batch with `tokens` in each.
REPROFARM_HOST_DEVICE Input HeadAt(const ReprofarmHeads& heads, ReprofarmType type, int64_t token,
                                   int64_t tokens, int64_t head) {
  const Cell cell = Cell::Of(token, tokens);
  return Input{heads.data, type}.From((cell.row * heads.batch_stride) + (head * heads.head_stride) +
                                      (cell.column * heads.token_stride));
}

// Makes a row of FP32 query heads for each token.
struct GatherQueries {
  ReprofarmAttention job;
  float* rows;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    const Cell element = Cell::Of(i, job.head_size);
    const Cell head = Cell::Of(element.row, job.query_heads);
    return HeadAt(job.queries, job.type, head.row, job.query_tokens, head.column)[element.column];
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const { rows[i] = value; }
};

// Makes a row of FP32 key heads and then value heads for each slot, and gives it that slot's place.
struct GatherKeys {
  ReprofarmAttention job;
  Matrix rows;
  TokenPlace* places;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    const Cell element = Cell::Of(i, job.head_size);
    const Cell head = Cell::Of(element.row, 2 * job.key_heads);
    const int32_t key = job.key_of_slot[head.row];
    if (key < 0) return 0.0F;
    const bool is_key = head.column < job.key_heads;
    return HeadAt(is_key ? job.keys : job.values, job.type, key, job.key_tokens,
                  is_key ? head.column : head.column - job.key_heads)[element.column];
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const {
    rows.data[i] = value;
    if (i < rows.rows) places[i] = {.position = static_cast<int32_t>(i), .first_slot = 0};
  }
};

struct RotateHeads {
  ReprofarmRotation job;

  REPROFARM_HOST_DEVICE float Read(int64_t i) const {
    const Cell element = Cell::Of(i, job.head_size);
    const Cell head = Cell::Of(element.row, job.heads);
    const auto of = [&](const ReprofarmHeads& heads) {
      return HeadAt(heads, job.type, head.row, job.tokens, head.column);
    };
    const int64_t d = element.column;
    const int64_t half = job.head_size / 2;
    const float partner = d < half ? -of(job.x)[d + half] : of(job.x)[d - half];
    return RoundTo(job.type, of(job.x)[d] * of(job.cos)[d]) +
           RoundTo(job.type, partner * of(job.sin)[d]);
  }
  REPROFARM_HOST_DEVICE void Write(int64_t i, float value) const {
    Output{job.out, job.type}.Store(i, value);
  }
};

using ElementWork = std::variant<
    Convert, AddBias, ListChoices, ExportWeights, ImportIntegers, GatherQueries, GatherKeys,
    RotateHeads, MapElements<kReprofarmExp>, MapElements<kReprofarmExpm1>,
    MapElements<kReprofarmLog>, MapElements<kReprofarmLog1p>, MapElements<kReprofarmLog2>,
    MapElements<kReprofarmSqrt>, MapElements<kReprofarmRsqrt>, MapElements<kReprofarmSin>,
    MapElements<kReprofarmCos>, MapElements<kReprofarmTanh>, MapElements<kReprofarmErf>,
    MapElements<kReprofarmSigmoid>, MapElements<kReprofarmSilu>, MapElements<kReprofarmGelu>,
    MapElements<kReprofarmGeluTanh>, MapElements<kReprofarmPow>>;

}  // namespace reprofarm::capi
