// A model's weights on a device, and their loading.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/multiplier.h"
#include "model/checkpoint/source.h"

namespace reprofarm {

// A linear layer. Projections of one input are stacked in one matrix: Q, K and V follow each other,
// and gate rows alternate with up rows. Each output is summed alone, so stacking changes no bit.
struct Linear {
  DeviceWeights weights;             // As the multiplier prepared them.
  std::optional<DeviceMatrix> bias;  // [1, N]
};

struct NormWeights {
  DeviceMatrix gain;
  std::optional<DeviceMatrix> bias;
};

struct LayerWeights {
  NormWeights attention_norm;
  Linear qkv;
  std::optional<NormWeights> query_norm;
  std::optional<NormWeights> key_norm;
  Linear attention_out;
  std::optional<NormWeights> attention_out_norm;
  NormWeights feed_forward_norm;
  Linear up;
  Linear down;
  std::optional<NormWeights> down_norm;
};

struct OuterWeights {
  Linear head;
  std::optional<DeviceWeights> own_embedding;  // Empty if the head doubles as the embedding.
  std::optional<DeviceWeights> positions;
  NormWeights final_norm;

  const Tensor& embedding() const { return (own_embedding ? *own_embedding : head.weights).view(); }
};

// The device memory that a set of weights needs.
struct WeightBytes {
  int64_t held = 0;
  int64_t loading = 0;  // At most this much more, while they are loaded.
};

// Loads weights onto a device. The constructor's arguments must outlive the loader.
class WeightLoader {
 public:
  WeightLoader(Backend& backend, Multiplier& multiplier, const ModelSource& source)
      : backend_(backend), multiplier_(multiplier), source_(source) {}

  OuterWeights LoadOuter() const;
  LayerWeights LoadLayer(int64_t layer) const;

  WeightBytes OuterBytes() const;
  WeightBytes LayerBytes(int64_t layer) const;
  // The shape of each linear layer once it is prepared, the head's last.
  std::vector<Tensor> LinearShapes() const;

 private:
  using Specs = std::vector<TensorSpec>;

  Tensor StoredShape(const Specs& matrices) const;
  Specs HeadSpecs() const;
  bool HeadServesAsEmbedding() const;
  void CountLinear(const Specs& matrices, WeightBytes& bytes) const;

  DeviceWeights LoadMatrices(const Specs& matrices) const;
  std::optional<DeviceMatrix> LoadVectors(const Specs& vectors) const;
  Linear LoadLinear(const Specs& all, Part part) const;
  NormWeights LoadNorm(const Specs& all, Part part) const;
  std::optional<NormWeights> LoadNormIfAny(const Specs& all, Part part) const;

  Backend& backend_;
  Multiplier& multiplier_;
  const ModelSource& source_;
};

// These add to `hash` the row fingerprints of the weights as they now are in the device's memory.
void Fingerprint(Backend& backend, const OuterWeights& weights, Sha256& hash);
void Fingerprint(Backend& backend, const LayerWeights& weights, Sha256& hash);

}  // namespace reprofarm
