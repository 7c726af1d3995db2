// Sets an operation up again from its record.
#include <algorithm>
#include <numeric>

#include "proto/weight_type.h"
#include "replay/record.h"

namespace reprofarm {
namespace {

class Restorer {
 public:
  Restorer(const v1::OperationRecord& record, OperationRunner& runner)
      : record_(record), runner_(runner) {}

  Operation Restore() {
    using enum Elementwise::Kind;
    switch (record_.kind()) {
      case v1::RECORD_KIND_PRODUCT:
        return RestoreProduct();
      case v1::RECORD_KIND_LOOKUP:
        return RestoreLookup();
      case v1::RECORD_KIND_NORM:
        return RestoreNorm();
      case v1::RECORD_KIND_HEADS:
        return RestoreHeads();
      case v1::RECORD_KIND_ATTENTION:
        return RestoreAttention();
      case v1::RECORD_KIND_ADD:
        return RestoreElementwise(kAdd);
      case v1::RECORD_KIND_SCALE:
        return RestoreElementwise(kScale);
      case v1::RECORD_KIND_CAP:
        return RestoreElementwise(kCap);
      case v1::RECORD_KIND_ACTIVATE:
        return RestoreElementwise(kActivate);
      case v1::RECORD_KIND_GATE:
        return RestoreElementwise(kGate);
      case v1::RECORD_KIND_CLAMPED_GATE:
        return RestoreElementwise(kClampedGate);
      case v1::RECORD_KIND_TIMES_ACTIVATED:
        return RestoreElementwise(kTimesActivated);
      case v1::RECORD_KIND_TIMES_SIGMOID:
        return RestoreElementwise(kTimesSigmoid);
      case v1::RECORD_KIND_ROUTING:
        return RestoreRouting();
      case v1::RECORD_KIND_EXPERT_SUM:
        return RestoreExpertSum();
      case v1::RECORD_KIND_CONVOLUTION:
        return RestoreConvolution();
      case v1::RECORD_KIND_DELTA_RULE:
        return RestoreDeltaRule();
      case v1::RECORD_KIND_DRAW:
        return RestoreDraw();
      default:
        static_assert(v1::RecordKind_ARRAYSIZE == 19,
                      "handle the new kind here and in CheckRecord");
        throw BadInput("the operation's record is of an unknown kind");
    }
  }

 private:
  void Upload(const v1::Operand& operand, const Tensor& to) {
    const int64_t step = CeilDiv(kMaxStagingBytes, operand.columns() * ElementBytes(to.dtype));
    for (int64_t first = 0; first < to.rows; first += step) {
      const int64_t count = std::min(step, to.rows - first);
      std::string rows;
      for (int64_t row = first; row < first + count; ++row) rows += RowOf(operand, row);
      UploadRows(runner_.backend(), std::as_bytes(std::span(rows)), ToDType(operand.type()),
                 to.Rows(first, count));
    }
  }

  // Uploads an operand. The matrix has no data if the record lacks the operand.
  Matrix MatrixOf(const v1::Operand& operand) {
    if (operand.rows() == 0) return {};
    const Matrix matrix = runner_.NewMatrix(operand.rows(), operand.columns());
    Upload(operand, matrix.AsTensor());
    return matrix;
  }

  DeviceWeights WeightsOf(const v1::Operand& operand) {
    DeviceWeights weights(runner_.backend(), ToDType(operand.type()), operand.rows(),
                          operand.columns());
    Upload(operand, weights.view());
    return weights;
  }

  // Rounding to blocks a second time would change the weights, so they are uploaded as they were.
  Tensor RestoreWeights() {
    const v1::Operand& w = record_.w();
    if (!record_.has_w_scales()) return runner_.SetWeights(WeightsOf(w), record_.x().rows());
    DeviceWeights prepared(runner_.backend(),
                           runner_.backend().BlockWeightShape(w.rows(), w.columns()));
    Upload(w, prepared.view().Integers());
    Upload(record_.w_scales(), prepared.view().Scales());
    return runner_.SetPreparedWeights(std::move(prepared), record_.x().rows());
  }

  // As the product of experts, every row takes the only one.
  Operation RestoreProduct() {
    const Product product{.x = MatrixOf(record_.x()),
                          .w = RestoreWeights(),
                          .bias = MatrixOf(record_.bias()).data,
                          .y = runner_.NewMatrix(record_.x().rows(), record_.w().rows())};
    if (!record_.is_expert()) return product;
    const int64_t rows = product.x.rows;
    const ExpertStack w{product.w, 1};
    runner_.ReserveForExperts(w, rows);
    const Matrix pairs{runner_.NewArray(std::vector<float>(2 * rows)), rows, 2};
    return ExpertProduct{
        .x = product.x, .choices = {pairs, 1}, .w = w, .bias = product.bias, .y = product.y};
  }

  Normalization RestoreNorm() {
    const Matrix x = MatrixOf(record_.x());
    Norm norm{MatrixOf(record_.gain()).data, MatrixOf(record_.bias()).data, record_.constant()};
    if (!record_.has_parts()) return {x, norm, runner_.NewMatrix(x.rows, x.columns)};
    norm.width = record_.parts().width();
    norm.first = record_.parts().first();
    norm.parts = record_.parts().count();
    return {x, norm, x};
  }

  Routing RestoreRouting() {
    const Matrix logits = MatrixOf(record_.x());
    return {
        .logits = logits,
        .out = {runner_.NewMatrix(logits.rows, 2 * record_.routing().per_token()), logits.columns},
        .renormalizes = record_.routing().renormalizes(),
        .has_shared_expert = record_.routing().has_shared_expert(),
        .expert_scales = MatrixOf(record_.gain()).data};
  }

  ExpertSum RestoreExpertSum() {
    const Matrix y = MatrixOf(record_.x());
    const Choices choices{MatrixOf(record_.choices())};
    if (record_.has_before()) return {y, choices, MatrixOf(record_.before()), /*adds=*/true};
    return {y, choices, runner_.NewMatrix(y.rows, y.columns / choices.PerToken())};
  }

  // At position taps - 1, the history has the earlier inputs in their order. The row claims
  // to have later ones, so that the history stays as it is for another run.
  Convolution RestoreConvolution() {
    const auto taps = static_cast<int32_t>(record_.w().columns());
    const Matrix inputs{MatrixOf(record_.x()).data, taps, record_.w().rows()};
    return {.x = inputs.Rows(taps - 1, 1),
            .weights = MatrixOf(record_.w()).data,
            .taps = taps,
            .places = runner_.NewArray<StatePlace>({{.position = taps - 1, .later = taps}}),
            .history = inputs.data,
            .out = runner_.NewMatrix(1, inputs.columns)};
  }

  DeltaRule RestoreDeltaRule() {
    const DeltaHeads head{1, 1, record_.keys().rows(), record_.keys().columns()};
    float* inputs = MatrixOf(record_.x()).data;
    float* gates = inputs + head.Columns();
    return {.heads = head,
            .qkv = {inputs, 1, head.Columns()},
            .gates = {gates, 1, 2},
            .log_rates = gates + 2,
            .step_biases = gates + 3,
            .places = runner_.NewArray<StatePlace>({{.position = 1}}),
            .first_rows = runner_.NewArray<int32_t>({0}),
            .sequences = 1,
            .states = MatrixOf(record_.keys()).data,
            .out = runner_.NewMatrix(1, head.value_size)};
  }

  TokenDraw RestoreDraw() {
    const v1::OperationRecord::Draw& draw = record_.draw();
    return {MatrixOf(record_.x()),
            {draw.noise_key(), draw.top_k(), draw.temperature(), draw.top_p()},
            runner_.NewMatrix(1, 1)};
  }

  Lookup RestoreLookup() {
    const Tensor table = runner_.SetTable(WeightsOf(record_.x()));
    std::vector<int32_t> indices(table.rows);
    std::iota(indices.begin(), indices.end(), 0);
    return {table, runner_.NewArray(indices), runner_.NewMatrix(table.rows, table.columns)};
  }

  ElementwiseOperation RestoreElementwise(Elementwise::Kind kind) {
    const Matrix y = MatrixOf(record_.x());
    Elementwise operation{.kind = kind,
                          .constant = record_.constant(),
                          .activation = record_.is_gelu() ? Activation::kGelu : Activation::kSilu,
                          .steepness = record_.steepness()};
    operation.out = operation.ReadsOut() ? MatrixOf(record_.before())
                                         : runner_.NewMatrix(y.rows, y.columns / operation.Arity());
    return {y, operation};
  }

  // Row i is given position i, and the table's row i is its own rotations.
  HeadPreparation RestoreHeads() {
    const Heads heads{
        .queries = record_.heads(),
        .keys = std::max<int64_t>(record_.key_heads(), 1),
        .size = record_.x().columns() / (record_.heads() + (2 * record_.key_heads()))};
    return {runner_.NewSequence(heads, MatrixOf(record_.x())),
            {.query_gain = MatrixOf(record_.gain()).data,
             .key_gain = MatrixOf(record_.key_gain()).data,
             .epsilon = record_.constant(),
             .rotations = reinterpret_cast<const Rotation*>(MatrixOf(record_.rotations()).data),
             .unrotated = static_cast<int32_t>(heads.size - record_.rotations().columns()),
             .pairs_neighbours = record_.pairs_neighbours()}};
  }

  // The keys and values go straight into the cache, as those of earlier tokens.
  Attention RestoreAttention() {
    const int64_t count = record_.keys().rows();
    const Heads one{.queries = 1, .keys = 1, .size = record_.keys().columns()};
    AttentionInput input = runner_.NewSequence(one, runner_.NewMatrix(count, 1));
    const KvCache& cache = input.cache;
    // The padding of the keys must be zeros.
    runner_.backend().Fill(cache.keys.data, cache.keys.StoredBytes(), 0);
    Upload(record_.keys(), cache.keys.Integers().Rows(0, count));
    Upload(record_.values(), cache.values.Integers().Rows(0, count));
    if (cache.keys.is_scaled) {
      Upload(record_.key_scales(), cache.keys.Scales().Rows(0, count));
      Upload(record_.value_scales(), cache.values.Scales().Rows(0, count));
    }

    const int64_t width = record_.x().columns();
    input.heads.queries = width / one.size;
    input.scoring = {.scale = record_.constant(), .cap = record_.cap(), .window = record_.window()};
    input.sinks = MatrixOf(record_.bias()).data;
    input = runner_.LastRow(input, record_.is_step());
    input.qkv = runner_.NewMatrix(1, input.heads.QkvColumns());
    runner_.backend().Upload(std::as_bytes(std::span(record_.x().data())), input.qkv.data);
    return {input, runner_.NewMatrix(1, width)};
  }

  const v1::OperationRecord& record_;
  OperationRunner& runner_;
};

}  // namespace

Matrix OverwrittenInput(const Operation& restored) {
  const auto* rule = std::get_if<DeltaRule>(&restored);
  return rule == nullptr ? OutputOf(restored) : Matrix{rule->states, 1, rule->heads.StateSize()};
}

Operation Restore(const v1::OperationRecord& record, OperationRunner& runner) {
  return Restorer(record, runner).Restore();
}

}  // namespace reprofarm
