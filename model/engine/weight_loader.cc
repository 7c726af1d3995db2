#include "model/engine/weight_loader.h"

#include <algorithm>

namespace reprofarm {
namespace {

int64_t CountValues(const std::vector<TensorSpec>& specs) {
  int64_t count = 0;
  for (const TensorSpec& spec : specs) count += spec.rows * spec.columns;
  return count;
}

// Whether the tensors' rows, or their elements if they are vectors, take turns in their stack.
bool Alternate(const std::vector<TensorSpec>& specs) {
  const TensorSpec& first = specs.front();
  return first.part == Part::kUp || (first.part == Part::kExpertsUp && first.is_matrix);
}

}  // namespace

WeightLoader::Parts WeightLoader::SortIntoParts(const Specs& specs) {
  Parts parts;
  for (const TensorSpec& spec : specs) {
    PartSpecs& part = parts[spec.part];
    if (spec.expert >= std::ssize(part.weights)) part.weights.resize(spec.expert + 1);
    (spec.is_bias ? part.biases : part.weights[spec.expert]).push_back(spec);
  }
  return parts;
}

// An arithmetic that rounds its weights must not round the embedding.
WeightLoader::Parts WeightLoader::OuterParts() const {
  Parts parts = SortIntoParts(OuterTensors(source_.config()));
  if (!source_.config().tied_embeddings) return parts;
  parts[Part::kHead] = parts.at(Part::kEmbedding);
  const Tensor stored = StoredShape(Part::kHead, parts.at(Part::kHead));
  const Tensor prepared = multiplier_.PreparedShape(stored);
  if (!prepared.is_scaled && (prepared.dtype == stored.dtype || prepared.dtype == DType::kF32))
    parts.erase(Part::kEmbedding);
  return parts;
}

Tensor WeightLoader::StoredShape(Part part, const PartSpecs& specs) const {
  const Specs& first = specs.weights.front();
  DType dtype = source_.TypeOf(first.front());
  for (const Specs& of_expert : specs.weights) {
    for (const TensorSpec& spec : of_expert) {
      if (source_.TypeOf(spec) != dtype) dtype = DType::kF32;  // It holds every type exactly.
    }
  }
  const int64_t columns = first.front().columns;
  const int64_t rows = CountValues(first) / columns;
  // Each layer looks up its own columns of this table, so it stays row-major.
  if (part == Part::kLayerEmbeddings) return Tensor::RowMajor(nullptr, dtype, rows, columns);
  return WeightShape(backend_, dtype, rows, columns);
}

Footprint WeightLoader::Measure(const Parts& parts) const {
  Footprint footprint;
  for (const auto& [part, specs] : parts) {
    const Form form = FormOf(part);
    footprint.held += CountValues(specs.biases) * ElementBytes(DType::kF32);
    if (form == Form::kGains || form == Form::kValues) {
      footprint.held += CountValues(specs.weights.front()) * ElementBytes(DType::kF32);
      continue;
    }
    const Tensor stored = StoredShape(part, specs);
    int64_t loading = std::min(kMaxStagingBytes, stored.StoredBytes());
    if (form == Form::kTable) {
      footprint.held += stored.StoredBytes();
    } else {
      const ExpertStack prepared{multiplier_.PreparedShape(stored), std::ssize(specs.weights)};
      footprint.held += form == Form::kExperts
                            ? footprint.experts.emplace_back(prepared).StoredBytes()
                            : footprint.linears.emplace_back(prepared.first).StoredBytes();
      if (!multiplier_.PreparesInPlace()) loading += stored.StoredBytes();
    }
    footprint.loading = std::max(footprint.loading, loading);
  }
  return footprint;
}

Weights WeightLoader::Load(const Parts& parts) const {
  Weights weights;
  for (const auto& [part, specs] : parts) {
    PartWeights loaded = LoadPart(part, specs);
    if (part == Part::kLayerScale && loaded.values)
      weights.set_layer_scale(loaded.values->Download().front());
    weights.Add(part, std::move(loaded));
  }
  return weights;
}

PartWeights WeightLoader::LoadPart(Part part, const PartSpecs& specs) const {
  PartWeights weights;
  switch (FormOf(part)) {
    case Form::kTable:
      weights.matrix = LoadMatrix(part, specs);
      break;
    case Form::kLinear:
      weights.matrix = multiplier_.Prepare(LoadMatrix(part, specs));
      break;
    case Form::kExperts:
      LoadExperts(part, specs, weights);
      break;
    case Form::kGains:
      weights.values = LoadGains(specs.weights.front());
      break;
    case Form::kValues:
      weights.values = LoadValues(specs.weights.front());
      break;
  }
  if (!specs.biases.empty()) weights.bias = LoadValues(specs.biases);
  return weights;
}

void WeightLoader::LoadStack(const Specs& matrices, const Tensor& stack) const {
  const bool alternate = Alternate(matrices);
  int64_t first = 0;
  for (const TensorSpec& spec : matrices) {
    source_.Load(spec, backend_,
                 stack.Rows(first, spec.rows, alternate ? std::ssize(matrices) : 1));
    first += alternate ? 1 : spec.rows;
  }
}

DeviceWeights WeightLoader::LoadMatrix(Part part, const PartSpecs& specs) const {
  DeviceWeights stack(backend_, StoredShape(part, specs));
  LoadStack(specs.weights.front(), stack.view());
  return stack;
}

void WeightLoader::LoadExperts(Part part, const PartSpecs& specs, PartWeights& weights) const {
  const Tensor stored = StoredShape(part, specs);
  ExpertStack& experts =
      weights.experts = {multiplier_.PreparedShape(stored), std::ssize(specs.weights)};
  weights.expert_memory = backend_.Allocate(experts.StoredBytes());
  experts.first = experts.first.PlacedAt(weights.expert_memory.get());
  backend_.Fill(experts.first.data, experts.StoredBytes(), 0);
  std::optional<DeviceWeights> staging;
  if (!multiplier_.PreparesInPlace()) staging.emplace(backend_, stored);
  for (int64_t e = 0; e < experts.count; ++e) {
    LoadStack(specs.weights[e], staging ? staging->view() : experts.Expert(e));
    if (staging) multiplier_.PrepareInto(staging->view(), experts.Expert(e));
  }
}

// Loads the tensors as one row of FP32, in the same order as a stack of matrices.
DeviceMatrix WeightLoader::LoadValues(const Specs& specs) const {
  const int64_t length = CountValues(specs);
  DeviceMatrix values(backend_, 1, length);
  const Tensor stack = Tensor::RowMajor(values.view().data, DType::kF32, length, 1);
  const bool alternate = Alternate(specs);
  int64_t first = 0;
  for (const TensorSpec& spec : specs) {
    const int64_t count = spec.rows * spec.columns;
    const DeviceWeights stored(
        backend_, Tensor::RowMajor(nullptr, source_.TypeOf(spec), spec.rows, spec.columns));
    source_.Load(spec, backend_, stored.view());
    backend_.Repack(Tensor::RowMajor(stored.view().data, stored.view().dtype, count, 1),
                    stack.Rows(first, count, alternate ? std::ssize(specs) : 1));
    first += alternate ? 1 : count;
  }
  return values;
}

DeviceMatrix WeightLoader::LoadGains(const Specs& specs) const {
  DeviceMatrix gains = LoadValues(specs);
  if (!source_.config().family.gains_add_one) return gains;
  DeviceMatrix ones(backend_, 1, gains.view().columns);
  ones.Upload(std::vector(gains.view().columns, 1.0F));
  backend_.Apply(ones.view(), {.kind = Elementwise::Kind::kAdd, .out = gains.view()});
  return gains;
}

}  // namespace reprofarm
