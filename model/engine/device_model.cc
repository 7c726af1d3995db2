#include "model/engine/device_model.h"

#include <algorithm>
#include <utility>

namespace reprofarm {

DeviceModel::DeviceModel(Backend& backend, std::shared_ptr<const ModelSource> source,
                         std::string_view arithmetic)
    : backend_(backend),
      source_(std::move(source)),
      multiplier_(OpenMultiplier(backend, arithmetic)),
      arithmetic_(ArithmeticNamed(arithmetic)),
      loader_(backend, *multiplier_, *source_),
      linear_shapes_(loader_.LinearShapes()),
      outer_bytes_(loader_.OuterBytes()) {
  for (int64_t layer = 0; layer < config().layers; ++layer) {
    const WeightBytes bytes = loader_.LayerBytes(layer);
    layer_bytes_ = {.held = std::max(layer_bytes_.held, bytes.held),
                    .loading = std::max(layer_bytes_.loading, bytes.loading)};
  }
}

int64_t DeviceModel::WeightsBytes() const {
  return outer_bytes_.held + (config().layers * layer_bytes_.held);
}

int64_t DeviceModel::LinearBytes() const {
  int64_t bytes = 0;
  for (const Tensor& shape : linear_shapes_) bytes += shape.StoredBytes();
  return bytes;
}

int64_t DeviceModel::ScratchBytes(int64_t rows, int64_t logit_rows) const {
  int64_t bytes = 0;
  for (const Tensor& shape : linear_shapes_) {
    const bool is_head = &shape == &linear_shapes_.back();
    bytes = std::max(bytes, multiplier_->ScratchBytes(shape, is_head ? logit_rows : rows));
  }
  return bytes;
}

// A model that streams anyway gains more from large passes than from a few more resident layers.
int64_t DeviceModel::WorkspaceBudget() const {
  const int64_t usable = UsableBytes();
  const int64_t beside_all = usable - WeightsBytes();
  const int64_t beside_one = usable - outer_bytes_.held - HeadroomBytes(0, 0);
  return beside_all > layer_bytes_.held ? beside_all : beside_one / 2;
}

void DeviceModel::MakeRoom(int64_t workspace, const Progress& progress) {
  streamed_.reset();
  const int64_t least =
      outer_bytes_.held + std::max(outer_bytes_.loading, HeadroomBytes(0, workspace));
  if (const int64_t usable = UsableBytes(); usable < least) {
    throw TooLittleMemory("even with one layer at a time, the case", least, usable);
  }
  const auto report = [&](int64_t done) { progress("loading the weights", done, WeightsBytes()); };
  if (outer_ == nullptr) {
    report(0);
    outer_ = std::make_unique<OuterWeights>(loader_.LoadOuter());
  }
  // Free memory is read again at each step, since allocations are rounded up.
  while (!resident_.empty() &&
         backend_.FreeBytes() < HeadroomBytes(std::ssize(resident_), workspace)) {
    resident_.pop_back();
  }
  for (int64_t layer = std::ssize(resident_); layer < config().layers; ++layer) {
    const int64_t headroom = std::max(layer_bytes_.loading, HeadroomBytes(layer + 1, workspace));
    const int64_t for_all =
        ((config().layers - layer) * layer_bytes_.held) + std::max(layer_bytes_.loading, workspace);
    if (backend_.FreeBytes() < std::min(layer_bytes_.held + headroom, for_all)) break;
    report(outer_bytes_.held + (layer * layer_bytes_.held));
    resident_.push_back(loader_.LoadLayer(layer));
  }
}

const LayerWeights& DeviceModel::Layer(int64_t layer) {
  if (layer < std::ssize(resident_)) return resident_[layer];
  streamed_.reset();
  return streamed_.emplace(loader_.LoadLayer(layer));
}

Digest DeviceModel::DigestWeights(const Progress& progress) {
  Sha256 hash;
  Fingerprint(backend_, *outer_, hash);
  for (int64_t layer = 0; layer < config().layers; ++layer) {
    progress("checking the weights", layer, config().layers);
    Fingerprint(backend_, Layer(layer), hash);
  }
  return hash.Finish();
}

int64_t DeviceModel::UsableBytes() const {
  const int64_t layers = std::ssize(resident_) + (streamed_ ? 1 : 0);
  return backend_.FreeBytes() + (outer_ == nullptr ? 0 : outer_bytes_.held) +
         (layers * layer_bytes_.held);
}

int64_t DeviceModel::HeadroomBytes(int64_t resident, int64_t workspace) const {
  return workspace + (resident == config().layers ? 0 : layer_bytes_.held + layer_bytes_.loading);
}

}  // namespace reprofarm
