#include "model/engine/weights.h"

#include <algorithm>
#include <array>

namespace reprofarm {
namespace {

constexpr std::array kLinearParts = {Part::kQkv, Part::kAttentionOut, Part::kUp, Part::kDown};

std::vector<TensorSpec> Select(std::vector<TensorSpec> specs, Part part, bool biases = false) {
  std::erase_if(
      specs, [&](const TensorSpec& spec) { return spec.part != part || spec.is_bias != biases; });
  return specs;
}

// The rows of `stack` that tensor `index` of `specs` fills. A vector counts as a column.
Tensor PlaceInStack(const Tensor& stack, const std::vector<TensorSpec>& specs, int64_t index) {
  const auto height = [&](int64_t i) {
    return specs[i].is_matrix ? specs[i].rows : specs[i].columns;
  };
  if (specs[index].part == Part::kUp) return stack.Rows(index, height(index), std::ssize(specs));
  int64_t first = 0;
  for (int64_t i = 0; i < index; ++i) first += height(i);
  return stack.Rows(first, height(index));
}

int64_t VectorBytes(const std::vector<TensorSpec>& specs) {
  int64_t bytes = 0;
  for (const TensorSpec& spec : specs)
    bytes += spec.is_matrix ? 0 : spec.columns * ElementBytes(DType::kF32);
  return bytes;
}

class Fingerprinter {
 public:
  Fingerprinter(Backend& backend, Sha256& hash) : backend_(backend), hash_(hash) {}

  template <typename... Parts>
  void AddAll(const Parts&... parts) {
    (Add(parts), ...);
  }

 private:
  void Add(const Tensor& tensor) { hash_.Add(BytesOf(backend_.FingerprintRows(tensor))); }
  void Add(const DeviceWeights& weights) { Add(weights.view()); }
  void Add(const DeviceMatrix& matrix) { Add(matrix.view().AsTensor()); }
  void Add(const Linear& linear) { AddAll(linear.weights, linear.bias); }
  void Add(const NormWeights& norm) { AddAll(norm.gain, norm.bias); }
  template <typename Part>
  void Add(const std::optional<Part>& part) {
    if (part) Add(*part);
  }

  Backend& backend_;
  Sha256& hash_;
};

}  // namespace

OuterWeights WeightLoader::LoadOuter() const {
  const Specs specs = OuterTensors(source_.config());
  OuterWeights weights{.head = {.weights = multiplier_.Prepare(LoadMatrices(HeadSpecs()))},
                       .final_norm = LoadNorm(specs, Part::kFinalNorm)};
  if (!HeadServesAsEmbedding())
    weights.own_embedding = LoadMatrices(Select(specs, Part::kEmbedding));
  if (source_.config().family.learns_positions)
    weights.positions = LoadMatrices(Select(specs, Part::kPositions));
  return weights;
}

LayerWeights WeightLoader::LoadLayer(int64_t layer) const {
  const Specs specs = LayerTensors(source_.config(), layer);
  return {.attention_norm = LoadNorm(specs, Part::kAttentionNorm),
          .qkv = LoadLinear(specs, Part::kQkv),
          .query_norm = LoadNormIfAny(specs, Part::kQueryNorm),
          .key_norm = LoadNormIfAny(specs, Part::kKeyNorm),
          .attention_out = LoadLinear(specs, Part::kAttentionOut),
          .attention_out_norm = LoadNormIfAny(specs, Part::kAttentionOutNorm),
          .feed_forward_norm = LoadNorm(specs, Part::kFeedForwardNorm),
          .up = LoadLinear(specs, Part::kUp),
          .down = LoadLinear(specs, Part::kDown),
          .down_norm = LoadNormIfAny(specs, Part::kDownNorm)};
}

WeightBytes WeightLoader::OuterBytes() const {
  const Specs specs = OuterTensors(source_.config());
  WeightBytes bytes{.held = VectorBytes(specs)};
  CountLinear(HeadSpecs(), bytes);
  for (const TensorSpec& spec : specs) {
    if (spec.part == Part::kPositions ||
        (spec.part == Part::kEmbedding && !HeadServesAsEmbedding())) {
      bytes.held += StoredShape({spec}).StoredBytes();
      bytes.loading =
          std::max(bytes.loading, std::min(kMaxStagingBytes, StoredShape({spec}).StoredBytes()));
    }
  }
  return bytes;
}

WeightBytes WeightLoader::LayerBytes(int64_t layer) const {
  const Specs specs = LayerTensors(source_.config(), layer);
  WeightBytes bytes{.held = VectorBytes(specs)};
  for (const Part part : kLinearParts) CountLinear(Select(specs, part), bytes);
  return bytes;
}

std::vector<Tensor> WeightLoader::LinearShapes() const {
  std::vector<Tensor> shapes;
  for (int64_t layer = 0; layer < source_.config().layers; ++layer) {
    const Specs specs = LayerTensors(source_.config(), layer);
    for (const Part part : kLinearParts)
      shapes.push_back(multiplier_.PreparedShape(StoredShape(Select(specs, part))));
  }
  shapes.push_back(multiplier_.PreparedShape(StoredShape(HeadSpecs())));
  return shapes;
}

Tensor WeightLoader::StoredShape(const Specs& matrices) const {
  int64_t rows = 0;
  DType dtype = source_.TypeOf(matrices.front());
  for (const TensorSpec& spec : matrices) {
    rows += spec.rows;
    if (source_.TypeOf(spec) != dtype) dtype = DType::kF32;  // It holds every type exactly.
  }
  return WeightShape(backend_, dtype, rows, matrices.front().columns);
}

WeightLoader::Specs WeightLoader::HeadSpecs() const {
  const ModelConfig& config = source_.config();
  return Select(OuterTensors(config), config.tied_embeddings ? Part::kEmbedding : Part::kHead);
}

// An arithmetic that rounds its weights must not round the embedding.
bool WeightLoader::HeadServesAsEmbedding() const {
  const Tensor stored = StoredShape(HeadSpecs());
  const Tensor prepared = multiplier_.PreparedShape(stored);
  return source_.config().tied_embeddings && !prepared.is_scaled &&
         (prepared.dtype == stored.dtype || prepared.dtype == DType::kF32);
}

void WeightLoader::CountLinear(const Specs& matrices, WeightBytes& bytes) const {
  const Tensor stored = StoredShape(matrices);
  bytes.held += multiplier_.PreparedShape(stored).StoredBytes();
  const int64_t staging = std::min(kMaxStagingBytes, stored.StoredBytes());
  bytes.loading = std::max(
      bytes.loading, multiplier_.PreparesInPlace() ? staging : stored.StoredBytes() + staging);
}

DeviceWeights WeightLoader::LoadMatrices(const Specs& matrices) const {
  DeviceWeights stack(backend_, StoredShape(matrices));
  for (int64_t i = 0; i < std::ssize(matrices); ++i) {
    source_.Load(matrices[i], backend_, PlaceInStack(stack.view(), matrices, i));
  }
  return stack;
}

// Loads the vectors as FP32, stacked in the same order as their matrices.
std::optional<DeviceMatrix> WeightLoader::LoadVectors(const Specs& vectors) const {
  if (vectors.empty()) return std::nullopt;
  int64_t length = 0;
  for (const TensorSpec& spec : vectors) length += spec.columns;
  DeviceMatrix stack(backend_, 1, length);
  for (int64_t i = 0; i < std::ssize(vectors); ++i) {
    const TensorSpec& spec = vectors[i];
    const DeviceWeights row(backend_,
                            Tensor::RowMajor(nullptr, source_.TypeOf(spec), 1, spec.columns));
    source_.Load(spec, backend_, row.view());
    backend_.Repack(
        Tensor::RowMajor(row.view().data, row.view().dtype, spec.columns, 1),
        PlaceInStack(Tensor::RowMajor(stack.view().data, DType::kF32, length, 1), vectors, i));
  }
  return stack;
}

Linear WeightLoader::LoadLinear(const Specs& all, Part part) const {
  return {.weights = multiplier_.Prepare(LoadMatrices(Select(all, part))),
          .bias = LoadVectors(Select(all, part, /*biases=*/true))};
}

NormWeights WeightLoader::LoadNorm(const Specs& all, Part part) const {
  std::optional<NormWeights> norm = LoadNormIfAny(all, part);
  if (!norm) throw Error(ErrorKind::kInternal, "a model lacks a norm that every family has");
  return std::move(*norm);
}

std::optional<NormWeights> WeightLoader::LoadNormIfAny(const Specs& all, Part part) const {
  std::optional<DeviceMatrix> gain = LoadVectors(Select(all, part));
  if (!gain) return std::nullopt;
  if (source_.config().family.gains_add_one) {
    DeviceMatrix ones(backend_, 1, gain->view().columns);
    ones.Upload(std::vector(gain->view().columns, 1.0F));
    backend_.Apply(ones.view(), {.kind = Elementwise::Kind::kAdd, .out = gain->view()});
  }
  return NormWeights{.gain = std::move(*gain),
                     .bias = LoadVectors(Select(all, part, /*biases=*/true))};
}

void Fingerprint(Backend& backend, const OuterWeights& weights, Sha256& hash) {
  Fingerprinter(backend, hash)
      .AddAll(weights.head, weights.own_embedding, weights.positions, weights.final_norm);
}

void Fingerprint(Backend& backend, const LayerWeights& weights, Sha256& hash) {
  Fingerprinter(backend, hash)
      .AddAll(weights.attention_norm, weights.qkv, weights.query_norm, weights.key_norm,
              weights.attention_out, weights.attention_out_norm, weights.feed_forward_norm,
              weights.up, weights.down, weights.down_norm);
}

}  // namespace reprofarm
