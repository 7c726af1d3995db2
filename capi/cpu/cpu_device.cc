// A CPU. Products with packed weights and attention are those of its Backend.
#include <algorithm>
#include <array>

#include "capi/device.h"
#include "capi/math/rows.h"
#include "kernels/arithmetic.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/devices.h"
#include "kernels/multiplier.h"

namespace reprofarm::capi {
namespace {

// Less work than this is not worth handing to another thread.
constexpr int64_t kElementsPerTask = 16384;

struct OneThread {
  template <typename Visit>
  void ForEach(int64_t count, const Visit& visit) const {
    for (int64_t i = 0; i < count; ++i) visit(i);
  }
  static uint32_t Max(uint32_t value) { return value; }
  static int64_t Sum(int64_t value) { return value; }
  static bool IsLeader() { return true; }
};

// Compiles all of `work` once more, with vectors and with the FMA instruction.
template <typename Work>
#ifdef __x86_64__
[[gnu::target("avx2,fma")]]
#endif
[[gnu::flatten]] void RunWithVectors(const Work& work, int64_t begin, int64_t end) {
  work(begin, end);
}

// The lanes of a vector are outputs, so each sum still runs through k in order.
void MultiplyRow(const ReprofarmMatmul& job, int64_t row) {
  const float* a = job.a + (row * job.k);
  const float* b = job.b + (row / job.m * job.k * job.n);
  float* __restrict out = job.out + (row * job.n);
  std::fill_n(out, job.n, 0.0F);
  for (int64_t k = 0; k < job.k; ++k, b += job.n) {
    for (int64_t n = 0; n < job.n; ++n) out[n] = Fma(a[k], b[n], out[n]);
  }
  for (int64_t n = 0; n < job.n; ++n) out[n] = Canonical(out[n] + 0.0F);
}

// The back end rounds weights one element at a time, which is too slow for those that are rounded
// again in every pass. These loops have its bits, and can be vectorised.
void RoundWeightRow(Input from, const Tensor& to, int64_t row) {
  uint32_t largest = 0;
  for (int64_t k = 0; k < to.columns; ++k) largest = std::max(largest, MagnitudeBits(from[k]));
  const NormBound bound(largest);
  uint32_t most_squares = 0;
  for (int64_t first = 0; first < to.columns; first += kBlockDepth) {
    const int64_t end = std::min(first + kBlockDepth, to.columns);
    uint32_t squares = 0;
    for (int64_t k = first; k < end; ++k) squares += bound.Square(from[k]);
    most_squares = std::max(most_squares, squares);
  }
  const Rounding rounding = bound.ToRounding(most_squares);
  to.scales[row] = rounding.scale;
  std::array<int16_t, kBlockDepth> integers{};
  for (int64_t first = 0; first < to.columns; first += kBlockDepth) {
    const int64_t count = std::min<int64_t>(kBlockDepth, to.columns - first);
    for (int64_t i = 0; i < count; ++i)
      integers[i] = static_cast<int16_t>(rounding.Round(from[first + i]));
    for (int64_t i = 0; i < count; ++i)
      static_cast<int16_t*>(to.data)[to.layout.Offset(row, first + i)] = integers[i];
  }
}

class CpuDevice final : public Device {
 public:
  CpuDevice(std::string_view name, int threads) : backend_(OpenBackend(name)), pool_(threads) {
    backend_->SetThreads(threads);
  }

  void Zero(void* memory, int64_t bytes) override { backend_->Fill(memory, bytes, 0); }

  void ForEachElement(int64_t count, const ElementWork& work) override {
    std::visit(
        [&](const auto& shared) {
          ForEachRange(count, 1, [&](int64_t begin, int64_t end) {
            const auto own =
                shared;  // No store can change a copy, so its fields stay in registers.
            for (int64_t i = begin; i < end; ++i) own.Write(i, own.Read(i));
          });
        },
        work);
  }

  void ApplyRows(const ReprofarmRows& job) override {
    ForEachRange(job.rows, job.columns, [&](int64_t begin, int64_t end) {
      const ReprofarmRows own = job;
      for (int64_t row = begin; row < end; ++row) ApplyToRow(OneThread(), own, row);
    });
  }

  void Multiply(const ReprofarmMatmul& job) override {
    ForEachRange(job.batch * job.m, job.n * job.k / 8, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) MultiplyRow(job, row);
    });
  }

  Tensor PackedShape(ReprofarmArithmetic arithmetic, DType dtype, int64_t n,
                     int64_t k) const override {
    return arithmetic == kReprofarmBlock ? backend_->BlockWeightShape(n, k)
                                         : WeightShape(*backend_, dtype, n, k);
  }
  void Pack(Input from, const Tensor& to) override {
    if (!to.is_scaled || !has_vectors_) return MultiplierOf(to).PrepareInto(RowsOf(from, to), to);
    // The rows of a panel share cache lines, so they go to one thread.
    const int64_t panel = int64_t{1} << to.layout.panel_shift;
    ForEachRange(CeilDiv(to.rows, panel), panel * to.columns, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * panel; row < std::min(end * panel, to.rows); ++row)
        RoundWeightRow(from.From(row * to.columns), to, row);
    });
  }

  bool NeedsWidenedX(const Tensor& /*w*/) const override { return true; }
  int64_t ProductScratchBytes(const Tensor& w, int64_t rows) const override {
    return MultiplierOf(w).ScratchBytes(w, rows);
  }
  void MultiplyPacked(Input x, const Matrix& widened, const Tensor& w, const Matrix& y,
                      void* scratch) override {
    ForEachElement(widened.Elements(), Convert{x, {widened.data}});
    MultiplierOf(w).Multiply({.x = widened, .w = w, .y = y}, scratch);
  }

  int64_t ExpertScratchBytes(const ExpertStack& w, int64_t choices) const override {
    return MultiplierOf(w.first).ExpertScratchBytes(w, choices);
  }
  void MultiplyExperts(Input x, const ExpertProduct& product, void* scratch) override {
    ForEachElement(product.x.Elements(), Convert{x, {product.x.data}});
    MultiplierOf(product.w.first).MultiplyExperts(product, scratch);
  }

  KvCache CacheShape(ReprofarmArithmetic arithmetic, const Heads& heads,
                     int64_t slots) const override {
    return ArithmeticNamed(arithmetic == kReprofarmBlock ? "block" : "ordered")
        .attention.cache_shape(*backend_, heads, slots);
  }
  void PrepareHeads(const AttentionInput& input) override { backend_->PrepareHeads(input, {}); }
  void Attend(const AttentionInput& input, const Matrix& out) override {
    if (input.cache.keys.is_scaled) return backend_->BlockAttend(input, out);
    backend_->Attend(input, out);
  }

 private:
  Multiplier& MultiplierOf(const Tensor& w) const { return w.is_scaled ? *block_ : *ordered_; }

  // `cost` is the work of one index, in elements.
  template <typename Work>
  void ForEachRange(int64_t count, int64_t cost, const Work& work) {
    pool_.ForEachRange(count, CeilDiv(kElementsPerTask, std::max<int64_t>(cost, 1)),
                       [&](int64_t begin, int64_t end) {
                         if (has_vectors_) return RunWithVectors(work, begin, end);
                         work(begin, end);
                       });
  }

  std::unique_ptr<Backend> backend_;
  ThreadPool pool_;
  bool has_vectors_ = backend_->info().id != "cpu:scalar";
  std::unique_ptr<Multiplier> ordered_ = OpenOrderedMultiplier(*backend_);
  std::unique_ptr<Multiplier> block_ = OpenBlockMultiplier(*backend_);
};

}  // namespace

std::unique_ptr<Device> OpenCpuDevice(std::string_view name, int threads) {
  CheckSize("the number of threads", threads, 1, 4096);
  return std::make_unique<CpuDevice>(name, threads);
}

}  // namespace reprofarm::capi
