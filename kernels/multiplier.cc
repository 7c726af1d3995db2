#include "kernels/multiplier.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/buffer_divider.h"

namespace reprofarm {
namespace {

// The scratch memory for multiplying experts in turn. The rows of x and y are sorted by expert.
struct SortedRows {
  SortedRows(const Multiplier& multiplier, const Tensor& w, int64_t choices, void* scratch)
      : divider(scratch),
        for_products(divider.Take<std::byte>(multiplier.ScratchBytes(w, choices))),
        indices(divider.Take<int32_t>(choices)),
        x(divider.TakeMatrix(choices, w.columns)),
        y(divider.TakeMatrix(choices, w.rows)) {}

  BufferDivider divider;
  void* for_products;
  int32_t* indices;
  Matrix x;
  Matrix y;
};

}  // namespace

DeviceWeights Multiplier::Prepare(DeviceWeights stored) {
  if (PreparesInPlace()) return stored;
  DeviceWeights prepared(backend_, PreparedShape(stored.view()));
  PrepareInto(stored.view(), prepared.view());
  return prepared;
}

int64_t Multiplier::ExpertScratchBytes(const ExpertStack& prepared, int64_t choices) const {
  if (RoutesOnDevice()) return backend_.grouped_products()->ScratchBytes(prepared, choices);
  return SortedRows(*this, prepared.first, choices, nullptr).divider.used();
}

void Multiplier::MultiplyExperts(const ExpertProduct& product, void* scratch) {
  if (RoutesOnDevice()) return backend_.grouped_products()->Multiply(product, scratch);
  MultiplyExpertsInTurn(product, scratch);
  backend_.Apply(product.y, product.then);
}

void Multiplier::MultiplyExpertsInTurn(const ExpertProduct& product, void* scratch) {
  std::vector<float> pairs = Download(backend_, product.choices.pairs);
  Choices choices = product.choices;
  choices.pairs.data = pairs.data();
  const auto expert_of = [&](int32_t choice) { return choices.Expert(choice); };
  std::vector<int32_t> order(choices.Count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int32_t choice) { return std::pair(expert_of(choice), choice); });

  const SortedRows sorted(*this, product.w.first, choices.Count(), scratch);
  std::vector<int32_t> indices(order.size());
  const auto gather = [&](const Matrix& from, const Matrix& to) {
    UploadArray(backend_, indices, sorted.indices);
    backend_.Gather(from.AsTensor(), sorted.indices, to);
  };
  for (size_t i = 0; i < order.size(); ++i)
    indices[i] = static_cast<int32_t>(order[i] / product.ChoicesPerRowOfX());
  gather(product.XByRow(), sorted.x);

  for (auto begin = order.begin(); begin != order.end();) {
    const int32_t expert = expert_of(*begin);
    const auto end = std::ranges::upper_bound(order, expert, {}, expert_of);
    Multiply(
        {.x = sorted.x.Rows(begin - order.begin(), end - begin),
         .w = product.w.Expert(expert),
         .bias = product.bias == nullptr ? nullptr : product.bias + (expert * sorted.y.columns),
         .y = sorted.y.Rows(begin - order.begin(), end - begin)},
        sorted.for_products);
    begin = end;
  }

  for (size_t i = 0; i < order.size(); ++i) indices[order[i]] = static_cast<int32_t>(i);
  gather(sorted.y, product.ByChoice(product.y));
}

}  // namespace reprofarm
