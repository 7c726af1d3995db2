// A model's weights on a device.
#pragma once

#include <map>
#include <optional>

#include "base/crypto.h"
#include "kernels/memory.h"
#include "model/config/tensors.h"

namespace reprofarm {

// The tensors of one part, stacked: Q, K and V follow each other, and gate rows alternate with up
// rows. Each output is summed alone, so stacking changes no bit. Which members are set depends on
// the part's Form.
struct PartWeights {
  std::optional<DeviceWeights> matrix;
  ExpertStack experts;
  Buffer expert_memory;
  std::optional<DeviceMatrix> values;
  std::optional<DeviceMatrix> bias;
};

// The weights of one layer, or those outside the layers.
class Weights {
 public:
  void Add(Part part, PartWeights weights) { parts_.emplace(part, std::move(weights)); }

  bool Has(Part part) const { return parts_.contains(part); }
  // These two throw if the part is absent.
  const Tensor& MatrixOf(Part part) const;
  const ExpertStack& ExpertsOf(Part part) const { return At(part).experts; }
  // These two are null if the part is absent, or has no such tensor.
  const float* ValuesOf(Part part) const { return Floats(part, &PartWeights::values); }
  const float* BiasOf(Part part) const { return Floats(part, &PartWeights::bias); }

  // The value of Part::kLayerScale, on the host.
  float layer_scale() const { return layer_scale_; }
  void set_layer_scale(float scale) { layer_scale_ = scale; }

  // Adds to `hash` the row fingerprints of the weights as they now are in the device's memory.
  void Fingerprint(Backend& backend, Sha256& hash) const;

 private:
  const PartWeights& At(Part part) const;
  const float* Floats(Part part, std::optional<DeviceMatrix> PartWeights::* member) const;

  std::map<Part, PartWeights> parts_;
  float layer_scale_ = 1;
};

}  // namespace reprofarm
