// The products of experts on a GPU. The kernels of `block` are in cuda/block/.
#pragma once

#include "kernels/cuda/block/gemm.h"
#include "kernels/cuda/experts/tiles.h"

namespace reprofarm::cuda {

// The arguments of the constructor must outlive the object.
class CudaGroupedProducts final : public GroupedProducts {
 public:
  CudaGroupedProducts(const BlockDispatch& block, const Queue& queue)
      : block_(block), queue_(queue) {}

  int64_t ScratchBytes(const ExpertStack& w, int64_t choices) const override;
  void Multiply(const ExpertProduct& product, void* scratch) override;

 private:
  const BlockDispatch& block_;
  const Queue& queue_;
};

// These two are defined in panels.cu. They write y, and leave `then` to the caller.
void MultiplyOrderedExperts(const ExpertProduct& product, const ExpertTiles::Order& order,
                            const Queue& queue);
void MultiplyIntegerExperts(const ExpertProduct& product, const ExpertTiles::Order& order,
                            void* digits, const Queue& queue);

}  // namespace reprofarm::cuda
