// A model on a device. As many of its layers stay there as fit. The others are streamed: loaded
// again each time that they are needed, which is slow but changes no bit.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/arithmetic.h"
#include "model/engine/weights.h"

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

  // The bytes on the device of all the weights, and of those of the linear layers alone.
  int64_t WeightsBytes() const;
  int64_t LinearBytes() const;
  // The multiplier's scratch memory for a pass.
  int64_t ScratchBytes(int64_t rows, int64_t logit_rows) const;
  // The size that a decoder's workspace should stay within, if the batch size can be chosen.
  int64_t WorkspaceBudget() const;

  // Loads or drops layers so that `workspace` bytes stay free. Call it before the methods below.
  // Throws ErrorKind::kOutOfMemory, with the bytes needed and free, if not even one layer fits.
  void MakeRoom(int64_t workspace, const Progress& progress);

  int64_t StreamedLayers() const { return config().layers - std::ssize(resident_); }
  const OuterWeights& outer() const { return *outer_; }
  // Returns a layer's weights, loading them if it is streamed. They are valid until the next call.
  const LayerWeights& Layer(int64_t layer);

  // Hashes the weights as they are stored in the device's memory.
  Digest DigestWeights(const Progress& progress);

 private:
  // The bytes that the model could use: those that are free, plus those that it holds.
  int64_t UsableBytes() const;
  // The bytes that must stay free when `resident` layers are loaded.
  int64_t HeadroomBytes(int64_t resident, int64_t workspace) const;

  Backend& backend_;
  std::shared_ptr<const ModelSource> source_;
  std::unique_ptr<Multiplier> multiplier_;
  const Arithmetic& arithmetic_;
  WeightLoader loader_;
  std::vector<Tensor> linear_shapes_;
  WeightBytes outer_bytes_;
  WeightBytes layer_bytes_;  // The sizes of the largest layer.

  std::unique_ptr<OuterWeights> outer_;
  std::vector<LayerWeights> resident_;  // The first layers.
  std::optional<LayerWeights> streamed_;
};

}  // namespace reprofarm
