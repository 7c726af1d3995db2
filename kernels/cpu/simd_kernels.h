// What an instruction set supplies to the threaded CPU back end. The kernels are in vector/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/attention.h"
#include "kernels/delta.h"
#include "kernels/experts.h"
#include "kernels/math/generator.h"
#include "kernels/math/sampling.h"
#include "kernels/operands.h"

namespace reprofarm {

// Weights are stored as [N / kCpuPanel][K][kCpuPanel]. Each lane of a vector computes one output
// and runs through k in order, so the vector width changes no bit.
inline constexpr int kCpuPanelShift = 5;
inline constexpr int64_t kCpuPanel = int64_t{1} << kCpuPanelShift;

// One task of an `ordered` product: a range of y's rows, in the columns of a range of panels.
struct GemmBlock {
  // The totals of the largest block and one segment of its x fit in 256 KiB of L2.
  static constexpr int64_t kMaxRows = 180;
  static constexpr int64_t kMaxPanels = 4;

  const float* packed_x = nullptr;  // These rows of x, as [segment][rows][kSegment].
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_panel = 0;
  int64_t panels = 0;
};

// The x of an `integer` product, rounded.
struct RoundedRows {
  double* Row(int64_t m) const { return integers + (m * stride); }

  double* integers = nullptr;
  int64_t stride = 0;
  int32_t* exponents = nullptr;
};

// One task of an `integer` product: a range of y's rows, in the columns of one panel.
struct IntegerBlock {
  static constexpr int64_t kMaxRows = 60;

  RoundedRows x;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_column = 0;
};

// The x of a `block` product, rounded: [block][row][kBlockDepth], and then scales [block][row].
struct RoundedBlocks {
  static int64_t Bytes(int64_t m, int64_t k) {
    return m * CeilDiv(k, kBlockDepth) * int64_t{(kBlockDepth * sizeof(int16_t)) + sizeof(float)};
  }

  RoundedBlocks(void* scratch, const Matrix& x)
      : integers(static_cast<int16_t*>(scratch)),
        rows(x.rows),
        blocks(CeilDiv(x.columns, kBlockDepth)) {}

  int16_t* Integers(int64_t block, int64_t row) const {
    return integers + (((block * rows) + row) * kBlockDepth);
  }
  float& Scale(int64_t block, int64_t row) const {
    return reinterpret_cast<float*>(Integers(blocks, 0))[(block * rows) + row];
  }

  int16_t* integers;
  int64_t rows;
  int64_t blocks;
};

// One task of a `block` product: a range of y's rows, in the columns of one panel.
struct BlockTask {
  static constexpr int64_t kMaxRows = 64;

  RoundedBlocks x;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_column = 0;
};

// Consecutive queries of one key head, counted by row and then by query head.
struct QueryRange {
  static constexpr int kMaxCount = 6;
  static constexpr int kMaxBlockCount = 16;  // In `block` arithmetic.

  int64_t key_head = 0;
  int64_t first = 0;
  int64_t count = 0;
};

// Each kernel runs on one thread, under the caller's DefaultFloatEnvironment. It gives the same
// bits as the function of the same name in reference.h, where there is one.
struct SimdKernels {
  std::string_view name;
  int64_t tile_rows;  // The rows of x that share one pass over the weights.

  // Writes the block of y, and does the product's `then` on it.
  void (*multiply)(const Product& product, const GemmBlock& block);
  // Does the same for an `integer` product, and adds to the self-check's residuals, if any.
  void (*multiply_integers)(const Product& product, const IntegerBlock& block);
  // Rounds one row of x to integers, and returns the row's exponent.
  int32_t (*round_row)(std::span<const float> x, double* integers);
  void (*multiply_blocks)(const Product& product, const BlockTask& task);
  // Rounds one block of x to integers, and returns the block's scale.
  float (*round_block)(std::span<const float> x, int16_t* integers);
  // Prepares one key head of a row, together with its value head and its query heads.
  void (*prepare_heads)(const AttentionInput& input, const HeadSteps& steps, int64_t row,
                        int64_t key_head);
  void (*attend)(const AttentionInput& input, const QueryRange& range, const Matrix& out);
  void (*block_attend)(const AttentionInput& input, const QueryRange& range, const Matrix& out);

  void (*normalize_row)(std::span<const float> x, const Norm& norm, float* out);
  void (*apply)(const Elementwise& operation, const float* y, int64_t count, float* out);
  void (*sum_experts)(const ExpertSum& sum, int64_t token);
  void (*convolve_row)(const Convolution& convolution, int64_t row);
  void (*apply_delta_rule)(const DeltaRule& rule, int64_t sequence, int64_t head);
  int32_t (*argmax)(std::span<const float> row);
  int32_t (*sample)(std::span<const float> row, const Draw& draw);
  float (*log_probability)(std::span<const float> row, int32_t token);

  // These take `count` adjacent elements. `first` is the index, or the column, of the first.
  void (*widen)(DType dtype, const void* elements, int64_t count, float* out);
  void (*generate)(Generator generator, DType dtype, int64_t first, int64_t count, void* out);
  uint64_t (*fingerprint)(const float* values, int64_t first, int64_t count);

  // These measure peak rates for benchmarks. `repeat_fmas` returns how many FMAs it did.
  void (*read_through)(std::span<const std::byte> memory);
  int64_t (*repeat_fmas)(int64_t rounds);
};

// Each table exists only in builds for its architecture, and needs its instruction set to run.
const SimdKernels& Avx2Kernels();
const SimdKernels& Avx512Kernels();
const SimdKernels& NeonKernels();

}  // namespace reprofarm
