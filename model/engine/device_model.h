// A model on a device. As many of its layers stay there as fit; the others are loaded again each
// time that they are needed, which is slow and changes no bit.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/arithmetic.h"
#include "model/engine/weights.h"

namespace reprofarm {

// The back end must outlive it.
class DeviceModel {
 public:
  // Loads nothing yet. Throws ErrorKind::kNotFound if the device lacks the arithmetic.
  DeviceModel(Backend& backend, std::shared_ptr<const ModelSource> source,
              std::string_view arithmetic);

  Backend& backend() const { return backend_; }
  const Arithmetic& arithmetic() const { return arithmetic_; }
  Multiplier& multiplier() const { return *multiplier_; }
  const ModelSource& source() const { return *source_; }
  const ModelConfig& config() const { return source_->config(); }

  // What all the weights take on the device, and what those of the linear layers do.
  int64_t WeightsBytes() const;
  int64_t LinearBytes() const;
  // The multiplier's scratch memory for a pass.
  int64_t ScratchBytes(int64_t rows, int64_t logit_rows) const;
  // The workspace that a decoder should keep within, if it has the choice.
  int64_t ComfortableWorkspaceBytes() const;

  // Loads or drops layers so that `workspace` bytes stay free. Call it before the methods below.
  // Throws ErrorKind::kOutOfMemory, with the bytes needed and free, if one layer at a time is too
  // much.
  void MakeRoom(int64_t workspace, const Progress& progress);

  int64_t StreamedLayers() const { return config().layers - std::ssize(resident_); }
  const OuterWeights& outer() const { return *outer_; }
  // Valid until the next call.
  const LayerWeights& Layer(int64_t layer);

  // Of the weights as they lie in the device's memory.
  Digest DigestWeights(const Progress& progress);

 private:
  // What the model could use: what is free, and what it holds.
  int64_t UsableBytes() const;
  // With so many resident layers, what must be free beside them.
  int64_t HeadroomBytes(int64_t resident, int64_t workspace) const;

  Backend& backend_;
  std::shared_ptr<const ModelSource> source_;
  std::unique_ptr<Multiplier> multiplier_;
  const Arithmetic& arithmetic_;
  WeightLoader loader_;
  std::vector<Tensor> linear_shapes_;
  WeightBytes outer_bytes_;
  WeightBytes layer_bytes_;  // Of the largest.

  std::unique_ptr<OuterWeights> outer_;
  std::vector<LayerWeights> resident_;  // The first layers.
  std::optional<LayerWeights> streamed_;
};

}  // namespace reprofarm
