// Loads a model's weights onto a device, and says beforehand what they will need.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "kernels/multiplier.h"
#include "model/checkpoint/source.h"
#include "model/engine/weights.h"

namespace reprofarm {

// What a set of weights needs of a device.
struct Footprint {
  int64_t held = 0;     // In bytes.
  int64_t loading = 0;  // At most this much more, while they are loaded.
  // The shapes of their products' weights, once they are prepared.
  std::vector<Tensor> linears;
  std::vector<ExpertStack> experts;
};

// The constructor's arguments must outlive the loader.
class WeightLoader {
 public:
  WeightLoader(Backend& backend, Multiplier& multiplier, const ModelSource& source)
      : backend_(backend), multiplier_(multiplier), source_(source) {}

  // They have no Part::kEmbedding if the head doubles as the embedding.
  Weights LoadOuter() const { return Load(OuterParts()); }
  Weights LoadLayer(int64_t layer) const { return Load(LayerParts(layer)); }

  Footprint OuterFootprint() const { return Measure(OuterParts()); }
  Footprint LayerFootprint(int64_t layer) const { return Measure(LayerParts(layer)); }

 private:
  using Specs = std::vector<TensorSpec>;

  struct PartSpecs {
    std::vector<Specs> weights;  // For each expert; other parts have one.
    Specs biases;
  };
  using Parts = std::map<Part, PartSpecs>;

  static Parts SortIntoParts(const Specs& specs);
  Parts OuterParts() const;
  Parts LayerParts(int64_t layer) const {
    return SortIntoParts(LayerTensors(source_.config(), layer));
  }

  Tensor StoredShape(Part part, const PartSpecs& specs) const;
  Footprint Measure(const Parts& parts) const;

  Weights Load(const Parts& parts) const;
  PartWeights LoadPart(Part part, const PartSpecs& specs) const;
  void LoadStack(const Specs& matrices, const Tensor& stack) const;
  DeviceWeights LoadMatrix(Part part, const PartSpecs& specs) const;
  void LoadExperts(Part part, const PartSpecs& specs, PartWeights& weights) const;
  DeviceMatrix LoadValues(const Specs& specs) const;
  DeviceMatrix LoadGains(const Specs& specs) const;

  Backend& backend_;
  Multiplier& multiplier_;
  const ModelSource& source_;
};

}  // namespace reprofarm
