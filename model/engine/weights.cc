#include "model/engine/weights.h"

namespace reprofarm {

const PartWeights& Weights::At(Part part) const {
  const auto found = parts_.find(part);
  if (found == parts_.end())
    throw Error(ErrorKind::kInternal, "a model lacks its part ", static_cast<int>(part));
  return found->second;
}

const Tensor& Weights::MatrixOf(Part part) const {
  const std::optional<DeviceWeights>& matrix = At(part).matrix;
  if (!matrix)
    throw Error(ErrorKind::kInternal, "part ", static_cast<int>(part), " of a model is no matrix");
  return matrix->view();
}

const float* Weights::Floats(Part part, std::optional<DeviceMatrix> PartWeights::* member) const {
  if (!Has(part)) return nullptr;
  const std::optional<DeviceMatrix>& floats = At(part).*member;
  return floats ? floats->view().data : nullptr;
}

void Weights::Fingerprint(Backend& backend, Sha256& hash) const {
  const auto add = [&](const Tensor& tensor) {
    hash.Add(BytesOf(backend.FingerprintRows(tensor)));
  };
  for (const auto& [part, weights] : parts_) {
    if (weights.matrix) add(weights.matrix->view());
    for (int64_t e = 0; e < weights.experts.count; ++e) add(weights.experts.Expert(e));
    if (weights.values) add(weights.values->view().AsTensor());
    if (weights.bias) add(weights.bias->view().AsTensor());
  }
}

}  // namespace reprofarm
