// A model on a device. As many of its layers stay there as fit. The others are streamed: loaded
// again each time that they are needed, which is slow but changes no bit.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/arithmetic.h"
#include "model/engine/weight_loader.h"

namespace reprofarm {

// The back end must outlive the DeviceModel.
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

  // The bytes on the device of all the weights.
  int64_t WeightsBytes() const { return outer_footprint_.held + LayersBytes(0, config().layers); }
  // The bytes of the products' weights that a decoding step reads. Of experts, it counts those that
  // `batch` tokens take on average if each is as likely as any other.
  int64_t StepBytes(int64_t batch) const;
  // The multiplier's scratch memory for a pass.
  int64_t ScratchBytes(int64_t rows, int64_t logit_rows) const;
  // The size that a decoder's workspace should stay within, if the batch size can be chosen.
  int64_t WorkspaceBudget() const;

  // Loads or drops layers so that `workspace` bytes stay free. Call it before the methods below.
  // Throws ErrorKind::kOutOfMemory, with the bytes needed and free, if not even one layer fits.
  void MakeRoom(int64_t workspace, const Progress& progress);

  int64_t StreamedLayers() const { return config().layers - std::ssize(resident_); }
  const Weights& outer() const { return *outer_; }
  // Returns a layer's weights, loading them if it is streamed. They are valid until the next call.
  const Weights& Layer(int64_t layer);

  // Hashes the weights as they are stored in the device's memory.
  Digest DigestWeights(const Progress& progress);

 private:
  // The bytes of the layers from `first` up to `end`.
  int64_t LayersBytes(int64_t first, int64_t end) const;
  // The bytes that the model could use: those that are free, plus those that it holds.
  int64_t UsableBytes() const;
  // The bytes that must stay free when `resident` layers are loaded.
  int64_t HeadroomBytes(int64_t resident, int64_t workspace) const;

  Backend& backend_;
  std::shared_ptr<const ModelSource> source_;
  std::unique_ptr<Multiplier> multiplier_;
  const Arithmetic& arithmetic_;
  WeightLoader loader_;
  Footprint outer_footprint_;
  std::vector<Footprint> layer_footprints_;
  Footprint largest_layer_;  // Only its counts of bytes are set.

  std::unique_ptr<Weights> outer_;
  std::vector<Weights> resident_;  // The first layers.
  std::optional<Weights> streamed_;
  int64_t streamed_bytes_ = 0;
};

}  // namespace reprofarm
