#include "model/engine/device_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprofarm {

DeviceModel::DeviceModel(Backend& backend, std::shared_ptr<const ModelSource> source,
                         std::string_view arithmetic)
    : backend_(backend),
      source_(std::move(source)),
      multiplier_(OpenMultiplier(backend, arithmetic)),
      arithmetic_(ArithmeticNamed(arithmetic)),
      loader_(backend, *multiplier_, *source_),
      outer_footprint_(loader_.OuterFootprint()) {
  for (int64_t layer = 0; layer < config().layers; ++layer) {
    const Footprint& footprint = layer_footprints_.emplace_back(loader_.LayerFootprint(layer));
    largest_layer_.held = std::max(largest_layer_.held, footprint.held);
    largest_layer_.loading = std::max(largest_layer_.loading, footprint.loading);
  }
}

int64_t DeviceModel::StepBytes(int64_t batch) const {
  const ExpertsConfig& experts = config().experts;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int64_t shared = experts.has_shared_expert ? 1 : 0;
  const double routed = real(std::max<int64_t>(experts.count - shared, 1));
  const double taken =
      real(shared) +
      (routed * (1 - std::pow(1 - (real(experts.per_token - shared) / routed), real(batch))));
  int64_t bytes = outer_footprint_.linears.front().StoredBytes();
  for (const Footprint& layer : layer_footprints_) {
    for (const Tensor& shape : layer.linears) bytes += shape.StoredBytes();
    for (const ExpertStack& stack : layer.experts)
      bytes += std::llround(taken * real(stack.first.StoredBytes()));
  }
  return bytes;
}

int64_t DeviceModel::ScratchBytes(int64_t rows, int64_t logit_rows) const {
  int64_t bytes = multiplier_->ScratchBytes(outer_footprint_.linears.front(), logit_rows);
  for (const Footprint& layer : layer_footprints_) {
    for (const Tensor& shape : layer.linears)
      bytes = std::max(bytes, multiplier_->ScratchBytes(shape, rows));
    for (const ExpertStack& stack : layer.experts)
      bytes = std::max(bytes,
                       multiplier_->ExpertScratchBytes(stack, rows * config().experts.per_token));
  }
  return bytes;
}

// A model that streams anyway gains more from large passes than from a few more resident layers.
int64_t DeviceModel::WorkspaceBudget() const {
  const int64_t usable = UsableBytes();
  const int64_t beside_all = usable - WeightsBytes();
  const int64_t beside_one = usable - outer_footprint_.held - HeadroomBytes(0, 0);
  return beside_all > largest_layer_.held ? beside_all : beside_one / 2;
}

void DeviceModel::MakeRoom(int64_t workspace, const Progress& progress) {
  streamed_.reset();
  const int64_t least =
      outer_footprint_.held + std::max(outer_footprint_.loading, HeadroomBytes(0, workspace));
  if (const int64_t usable = UsableBytes(); usable < least) {
    throw TooLittleMemory("even with one layer at a time, the case", least, usable);
  }
  const auto report = [&](int64_t done) { progress("loading the weights", done, WeightsBytes()); };
  if (outer_ == nullptr) {
    report(0);
    outer_ = std::make_unique<Weights>(loader_.LoadOuter());
  }
  // Free memory is read again at each step, since allocations are rounded up.
  while (!resident_.empty() &&
         backend_.FreeBytes() < HeadroomBytes(std::ssize(resident_), workspace)) {
    resident_.pop_back();
  }
  for (int64_t layer = std::ssize(resident_); layer < config().layers; ++layer) {
    const int64_t headroom = std::max(largest_layer_.loading, HeadroomBytes(layer + 1, workspace));
    const int64_t for_all =
        LayersBytes(layer, config().layers) + std::max(largest_layer_.loading, workspace);
    if (backend_.FreeBytes() < std::min(layer_footprints_[layer].held + headroom, for_all)) break;
    report(outer_footprint_.held + LayersBytes(0, layer));
    resident_.push_back(loader_.LoadLayer(layer));
  }
}

const Weights& DeviceModel::Layer(int64_t layer) {
  if (layer < std::ssize(resident_)) return resident_[layer];
  streamed_.reset();
  streamed_bytes_ = layer_footprints_[layer].held;
  return streamed_.emplace(loader_.LoadLayer(layer));
}

Digest DeviceModel::DigestWeights(const Progress& progress) {
  Sha256 hash;
  outer_->Fingerprint(backend_, hash);
  for (int64_t layer = 0; layer < config().layers; ++layer) {
    progress("checking the weights", layer, config().layers);
    Layer(layer).Fingerprint(backend_, hash);
  }
  return hash.Finish();
}

int64_t DeviceModel::LayersBytes(int64_t first, int64_t end) const {
  int64_t bytes = 0;
  for (int64_t layer = first; layer < end; ++layer) bytes += layer_footprints_[layer].held;
  return bytes;
}

int64_t DeviceModel::UsableBytes() const {
  return backend_.FreeBytes() + (outer_ == nullptr ? 0 : outer_footprint_.held) +
         LayersBytes(0, std::ssize(resident_)) + (streamed_ ? streamed_bytes_ : 0);
}

int64_t DeviceModel::HeadroomBytes(int64_t resident, int64_t workspace) const {
  return workspace +
         (resident == config().layers ? 0 : largest_layer_.held + largest_layer_.loading);
}

}  // namespace reprofarm
