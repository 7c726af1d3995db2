// What AWQ and GPTQ share: a module's `qweight`, with `scales` and `qzeros` that run along N.
#pragma once

#include "model/checkpoint/quantized/scaled_rows.h"

namespace reprofarm {

// Takes and checks the module's scales and zero points. The caller sets the numbers.
inline ScaledParts TakeGroupScales(const Storage& storage, const ScaleBlock& block, int64_t bits,
                                   ColumnPacking zero_packing, TensorIndex& index) {
  const MatrixStack stack(storage);
  const std::string module = ModuleOf(storage.name);
  const FileTensor scales = index.Take(module + ".scales", kQuantizationConfig);
  const FileTensor zeros = index.Take(module + ".qzeros", kQuantizationConfig);
  if (storage.shape.size() != 2) throw scales.Bad("belongs to a tensor that is not one matrix");
  const int64_t groups = CeilDiv(stack.k, block.columns);
  scales.ExpectShape({groups, stack.n}, kQuantizationConfig);
  ExpectPacked(zeros, "I32", {groups, CeilDiv(stack.n * bits, 32)});
  return {.stack = stack,
          .block = block,
          .scale_tensor = scales,
          .scales = TransposedFloatRows(scales),
          .zeros = PackedColumns(zeros, IntegerCoding(bits), zero_packing)};
}

}  // namespace reprofarm
