#include <algorithm>
#include <array>
#include <cmath>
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
  // Of equal logits, or of NaNs, the lower expert comes first.
  std::ranges::sort(order, [&](int a, int b) {
    return std::islessgreater(logits[a], logits[b]) ? logits[a] > logits[b] : a < b;
  });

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

void SumExperts(const ExpertSum& job, int64_t token) {
  const int64_t choices = job.choices.PerToken();
  for (int64_t column = 0; column < job.out.columns; ++column) {
    float sum = 0.0F;
    for (int64_t j = 0; j < choices; ++j) {
      sum = Fma(job.y.Row(token)[(j * job.out.columns) + column],
                job.choices.Weight((token * choices) + j), sum);
    }
    job.Store(sum, job.out.Row(token)[column]);
  }
}

}  // namespace reprofarm::reference
