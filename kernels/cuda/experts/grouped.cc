#include "kernels/cuda/experts/grouped.h"

#include "kernels/cuda/integer/layout.h"
#include "kernels/cuda/runtime/ops.h"

namespace reprofarm::cuda {
namespace {

int64_t RoundedBytes(const Tensor& w, int64_t rows) {
  if (w.is_scaled) return RoundedX::Bytes(rows, w.columns);
  return w.dtype == DType::kFixed16 ? ActivationDigits::Bytes(rows, w.columns) : 0;
}

// The rounded x comes first, where the operation before the product may have left it.
struct GroupedScratch {
  GroupedScratch(const ExpertStack& w, int64_t choices, void* scratch)
      : divider(scratch),
        rounded(divider.Take<std::byte>(RoundedBytes(w.first, choices))),
        order(divider, choices, w.count),
        sorted(divider.Take<std::byte>(
            w.first.is_scaled ? RoundedBytes(w.first, ExpertTiles::MostPlaces(choices, w.count))
                              : 0)) {}

  BufferDivider divider;
  void* rounded;
  ExpertTiles::Order order;
  void* sorted;
};

}  // namespace

int64_t CudaGroupedProducts::ScratchBytes(const ExpertStack& w, int64_t choices) const {
  return GroupedScratch(w, choices, nullptr).divider.used();
}

void CudaGroupedProducts::Multiply(const ExpertProduct& product, void* scratch) {
  const GroupedScratch memory(product.w, product.choices.Count(), scratch);
  if (product.w.first.is_scaled) {
    block_.LaunchExperts(product, memory.order, memory.rounded, memory.sorted, queue_);
  } else if (product.w.first.dtype == DType::kFixed16) {
    MultiplyIntegerExperts(product, memory.order, memory.rounded, queue_);
  } else {
    MultiplyOrderedExperts(product, memory.order, queue_);
  }
  if (product.rounded == nullptr) return Apply(product.y, product.then, queue_);
  Elementwise gate = product.then;
  gate.out = product.ByChoice(gate.out);
  RoundBlocks(product.ByChoice(product.y), gate, product.rounded, queue_);
}

}  // namespace reprofarm::cuda
