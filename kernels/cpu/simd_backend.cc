#include "kernels/cpu/simd_backend.h"

#include <algorithm>

#include "kernels/cpu/avx2.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/reference/host.h"
#include "kernels/reference/reference_backend.h"

namespace reprofarm {
namespace {

class SimdBackend final : public ReferenceBackend {
 public:
  explicit SimdBackend(const SimdKernels& kernels)
      : ReferenceBackend(kernels.name), kernels_(kernels) {}

  void SetThreads(int threads) override {
    pool_ = std::make_unique<ThreadPool>(threads > 0 ? threads : UsableCores());
  }

  int threads() const override { return pool_->size(); }

  Layout WeightLayout(DType /*dtype*/, int64_t k) const override {
    return {.panel_shift = kCpuPanelShift, .padded_columns = k};
  }

  void Gemm(const Product& product) override {
    const int64_t panels = CeilDiv(product.y.columns, kCpuPanel);
    ForEach(CeilDiv(product.y.rows, kCpuRowBlock) * panels, [&](int64_t i) {
      const int64_t first = i / panels * kCpuRowBlock;
      const int64_t count = std::min(kCpuRowBlock, product.y.rows - first);
      Product block = product;
      block.x = product.x.Rows(first, count);
      block.y = product.y.Rows(first, count);
      kernels_.multiply_panel(block, i % panels);
    });
    Apply(product.y, product.then);
  }

  void Attend(const AttentionInput& input, const Matrix& out) override {
    const int64_t heads = input.heads.queries;
    ForEach(out.rows * heads, [&](int64_t i) {
      kernels_.attend_head(input, i / heads, i % heads, out.data + (i * input.heads.size));
    });
  }

  void Apply(const Matrix& y, const Elementwise& operation) override {
    if (operation.kind == Elementwise::Kind::kNone) return;
    ForEach(operation.out.rows, [&](int64_t row) {
      kernels_.apply(operation, y.Row(row % y.rows), operation.out.columns, operation.out.Row(row));
    });
  }

 protected:
  void ForEach(int64_t count, const std::function<void(int64_t)>& work) override {
    pool_->ForEach(count, work);
  }

 private:
  SimdKernels kernels_;
  std::unique_ptr<ThreadPool> pool_ = std::make_unique<ThreadPool>(UsableCores());
};

}  // namespace

std::vector<const SimdKernels*> SupportedSimdKernels() {
  std::vector<const SimdKernels*> supported;
#ifdef __x86_64__
  static constexpr SimdKernels kAvx2 = {.name = "avx2",
                                        .multiply_panel = avx2::MultiplyPanel,
                                        .attend_head = avx2::AttendHead,
                                        .apply = avx2::Apply};
  if (__builtin_cpu_supports("x86-64-v3")) supported.push_back(&kAvx2);
#endif
  return supported;
}

std::unique_ptr<Backend> MakeSimdBackend(const SimdKernels& kernels) {
  return std::make_unique<SimdBackend>(kernels);
}

}  // namespace reprofarm
