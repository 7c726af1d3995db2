#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "kernels/reference/reference.h"

namespace reprofarm::reference {

void Route(const Routing& routing, int64_t token) {
  std::vector<float> logits(routing.logits.Row(token), routing.logits.Row(token + 1));
  if (!std::ranges::all_of(logits, IsFinite))
    std::ranges::fill(logits, FloatFromBits(kCanonicalNanBits));
  std::vector<int> order(routing.Candidates());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return logits[a] > logits[b]; });

  std::vector<float> terms(order.size());
  const int counted = routing.renormalizes ? routing.Chosen() : routing.Candidates();
  for (const int expert : std::span(order).first(counted))
    terms[expert] = Exp(logits[expert] - logits[order[0]]);
  std::array<float, kRoutingLanes> lanes{};
  for (size_t expert = 0; expert < terms.size(); ++expert)
    lanes[expert % kRoutingLanes] += terms[expert];
  const float total = PairwiseSum(lanes.data(), kRoutingLanes);

  for (int rank = 0; rank < routing.Chosen(); ++rank)
    routing.Store(token, rank, order[rank], terms[order[rank]] / total);
  if (routing.has_shared_expert)
    routing.Store(token, routing.Chosen(), routing.Candidates(), Sigmoid(logits.back()));
}

}  // namespace reprofarm::reference
