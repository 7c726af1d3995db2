#include "kernels/cpu/simd_backend.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/host.h"
#include "kernels/cpu/host_backend.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/threaded_block.h"
#include "kernels/cpu/threaded_gemm.h"
#include "kernels/cpu/threaded_integer.h"
#include "kernels/cpu/threaded_tensors.h"
#include "kernels/reference/block.h"
#include "kernels/reference/integer.h"
#include "kernels/reference/reference.h"

namespace reprofarm {
namespace {

// A smaller task than these is not worth handing to another thread.
constexpr int64_t kFloatsPerTask = 8192;
constexpr int64_t kBytesPerTask = int64_t{2} << 20;
// The cached keys of this many consecutive positions share cache lines.
constexpr int64_t kHeadRowsPerTask = 16;

bool HasColumnGroups(const Tensor& tensor) { return tensor.layout.group_shift != 0; }

// Every product, norm and attention has vector code of its own. Steps that only move or round
// weights, and the choice of experts, call the scalar reference, since vectors would gain nothing.
class SimdBackend final : public HostBackend {
 public:
  explicit SimdBackend(const SimdKernels& kernels) : HostBackend(kernels.name), kernels_(kernels) {}

  void SetThreads(int threads) override {
    pool_ = std::make_unique<ThreadPool>(threads > 0 ? threads : UsableCores());
  }

  int threads() const override { return pool_->size(); }

  void Fill(void* device, int64_t bytes, uint8_t value) override {
    pool_->ForEachRange(bytes, kBytesPerTask, [&](int64_t begin, int64_t end) {
      std::fill_n(static_cast<uint8_t*>(device) + begin, end - begin, value);
    });
  }

  Layout WeightLayout(DType /*dtype*/, int64_t k) const override {
    return {.panel_shift = kCpuPanelShift, .padded_columns = k};
  }

  void Repack(const Tensor& from, const Tensor& to) override {
    const bool narrows = to.dtype != from.dtype && to.dtype != DType::kF32;
    if (narrows || HasColumnGroups(from) || HasColumnGroups(to)) {
      return ForEachRow(to, [&](int64_t row) { reference::RepackRow(from, to, row); });
    }
    threaded::Repack(kernels_, *pool_, from, to);
  }

  void Generate(const Generator& generator, const Tensor& out) override {
    if (HasColumnGroups(out)) {
      return ForEachRow(out, [&](int64_t row) { reference::GenerateRow(generator, out, row); });
    }
    threaded::Generate(kernels_, *pool_, generator, out);
  }

  std::vector<uint64_t> FingerprintRows(const Tensor& tensor) override {
    if (HasColumnGroups(tensor) || tensor.dtype == DType::kFixed16 || tensor.is_scaled) {
      std::vector<uint64_t> sums(tensor.rows);
      ForEachRow(tensor, [&](int64_t row) { sums[row] = reference::FingerprintRow(tensor, row); });
      return sums;
    }
    return threaded::FingerprintRows(kernels_, *pool_, tensor);
  }

  void Gemm(const Product& product) override { gemm_.Multiply(*pool_, product); }

  void RoundWeights(const Tensor& from, const Tensor& to) override {
    constexpr int64_t kColumnsPerTask = 256;
    ForEachRow(to, [&](int64_t row) { reference::RoundWeightRow(from, to, row); });
    pool_->ForEachRange(to.columns, kColumnsPerTask, [&](int64_t begin, int64_t end) {
      reference::SumWeightColumns(to, begin, end - begin);
    });
  }

  int64_t IntegerScratchBytes(int64_t m, int64_t k) const override {
    return threaded::IntegerScratchBytes(m, k);
  }

  void IntegerGemm(const Product& product, void* scratch) override {
    threaded::IntegerGemm(kernels_, *pool_, product, scratch);
  }

  // The two k of a pair lie side by side, for the instructions that multiply pairs.
  Tensor BlockWeightShape(int64_t n, int64_t k) const override {
    return {.dtype = DType::kInt16,
            .rows = n,
            .columns = k,
            .layout = {.panel_shift = kCpuPanelShift,
                       .group_shift = 1,
                       .padded_columns = RoundUp(k, 2)},
            .is_scaled = true};
  }

  void RoundBlockWeights(const Tensor& from, const Tensor& to) override {
    ForEachRow(to, [&](int64_t row) { reference::RoundBlockWeightRow(from, to, row); });
  }

  int64_t BlockScratchBytes(int64_t m, int64_t k) const override {
    return RoundedBlocks::Bytes(m, k);
  }

  void BlockGemm(const Product& product, void* scratch) override {
    threaded::BlockGemm(kernels_, *pool_, product, scratch);
  }

  void Gather(const Tensor& table, const int32_t* indices, const Matrix& out) override {
    ForEachRowOf(out,
                 [&](int64_t row) { reference::Gather(table, indices + row, out.Rows(row, 1)); });
  }

  void Normalize(const Matrix& x, const Norm& norm, const Matrix& out) override {
    ForEachRowOf(x, [&](int64_t row) {
      for (int64_t i = 0; i < norm.parts; ++i) {
        const float* part = norm.Part(x, row, i);
        kernels_.normalize_row({part, part + norm.Width(x)}, norm, norm.Part(out, row, i));
      }
    });
  }

  void Apply(const Matrix& y, const Elementwise& operation) override {
    if (operation.kind == Elementwise::Kind::kNone) return;
    const Matrix& out = operation.out;
    pool_->ForEachRange(out.Elements(), kFloatsPerTask, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t column = begin % out.columns;
        const int64_t count = std::min(end - begin, out.columns - column);
        const float* from = y.Row(begin / out.columns % y.rows) + (column * operation.Arity());
        kernels_.apply(operation, from, count, out.data + begin);
        begin += count;
      }
    });
  }

  void PrepareHeads(const AttentionInput& input, const HeadSteps& steps) override {
    const int64_t rows = input.qkv.rows;
    pool_->ForEachRange(input.heads.keys * rows, kHeadRowsPerTask, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        kernels_.prepare_heads(input, steps, i % rows, i / rows);
    });
  }

  void Attend(const AttentionInput& input, const Matrix& out) override {
    AttendInRanges(kernels_.attend, QueryRange::kMaxCount, input, out);
  }

  // Keys lie as weights do. Values are summed over keys, so theirs are the pairs of neighbouring
  // slots.
  KvCache BlockCacheShape(const Heads& heads, int64_t slots) const override {
    const Tensor keys = BlockWeightShape(heads.keys * slots, heads.size);
    Tensor values = keys;
    values.layout = {.panel_shift = 1, .padded_columns = RoundUp(heads.size, kCpuPanel)};
    return {keys, values, slots};
  }

  void BlockAttend(const AttentionInput& input, const Matrix& out) override {
    AttendInRanges(kernels_.block_attend, QueryRange::kMaxBlockCount, input, out);
  }

  void Route(const Routing& routing) override {
    ForEachRowOf(routing.logits, [&](int64_t token) { reference::Route(routing, token); });
  }

  void SumExperts(const ExpertSum& sum) override {
    ForEachRowOf(sum.y, [&](int64_t token) { kernels_.sum_experts(sum, token); });
  }

  void Convolve(const Convolution& convolution) override {
    ForEachRowOf(convolution.x, [&](int64_t row) { kernels_.convolve_row(convolution, row); });
    reference::Remember(convolution);
  }

  void ApplyDeltaRule(const DeltaRule& rule) override {
    const int64_t heads = rule.heads.values;
    ForEach(rule.sequences * heads,
            [&](int64_t i) { kernels_.apply_delta_rule(rule, i / heads, i % heads); });
  }

  std::vector<int32_t> Argmax(const Matrix& logits) override {
    std::vector<int32_t> indices(logits.rows);
    ForEachRowOf(logits, [&](int64_t row) {
      indices[row] = kernels_.argmax({logits.Row(row), logits.Row(row + 1)});
    });
    return indices;
  }

  std::vector<int32_t> Sample(const Matrix& logits, std::span<const Draw> draws) override {
    std::vector<int32_t> tokens(logits.rows);
    ForEachRowOf(logits, [&](int64_t row) {
      tokens[row] = kernels_.sample({logits.Row(row), logits.Row(row + 1)}, draws[row]);
    });
    return tokens;
  }

  std::vector<float> LogProbabilities(const Matrix& logits,
                                      std::span<const int32_t> tokens) override {
    std::vector<float> values(logits.rows);
    ForEachRowOf(logits, [&](int64_t row) {
      values[row] = kernels_.log_probability({logits.Row(row), logits.Row(row + 1)}, tokens[row]);
    });
    return values;
  }

  void ReadAllBytes(const void* device, int64_t bytes) override {
    const auto* memory = static_cast<const std::byte*>(device);
    pool_->ForEachRange(bytes, kBytesPerTask, [&](int64_t begin, int64_t end) {
      kernels_.read_through({memory + begin, memory + end});
    });
  }

  int64_t RepeatFmas() override {
    constexpr int64_t kTasksPerThread = 64;
    constexpr int64_t kRoundsPerTask = int64_t{1} << 16;
    std::atomic<int64_t> fmas = 0;
    ForEach(threads() * kTasksPerThread,
            [&](int64_t /*task*/) { fmas += kernels_.repeat_fmas(kRoundsPerTask); });
    return fmas;
  }

 protected:
  void ForEach(int64_t count, const std::function<void(int64_t)>& work) override {
    pool_->ForEach(count, work);
  }

 private:
  // A task takes as many queries together as still leaves work for every thread.
  void AttendInRanges(decltype(SimdKernels::attend) kernel, int64_t most,
                      const AttentionInput& input, const Matrix& out) {
    const Heads& heads = input.heads;
    const int64_t queries = out.rows * (heads.queries / heads.keys);  // For each key head.
    const int64_t together = std::clamp<int64_t>(out.rows * heads.queries / threads(), 1, most);
    const int64_t ranges = CeilDiv(queries, together);
    ForEach(heads.keys * ranges, [&](int64_t i) {
      const int64_t first = i % ranges * together;
      kernel(input,
             {.key_head = i / ranges, .first = first, .count = std::min(together, queries - first)},
             out);
    });
  }

  template <typename Work>
  void ForEachRowOf(const Matrix& matrix, const Work& work) {
    const int64_t task_rows = CeilDiv(kFloatsPerTask, matrix.columns);
    pool_->ForEachRange(matrix.rows, task_rows, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) work(row);
    });
  }

  SimdKernels kernels_;
  ThreadedGemm gemm_{kernels_};
  std::unique_ptr<ThreadPool> pool_ = std::make_unique<ThreadPool>(UsableCores());
};

}  // namespace

std::vector<const SimdKernels*> SupportedSimdKernels() {
  std::vector<const SimdKernels*> supported;
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) supported.push_back(&Avx512Kernels());
  if (__builtin_cpu_supports("x86-64-v3")) supported.push_back(&Avx2Kernels());
#else
  supported.push_back(&NeonKernels());
#endif
  return supported;
}

std::unique_ptr<Backend> MakeSimdBackend(const SimdKernels& kernels) {
  return std::make_unique<SimdBackend>(kernels);
}

}  // namespace reprofarm
