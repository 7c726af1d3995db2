#include "replay/record.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "kernels/reference/reference_backend.h"
#include "proto/cases/case.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

std::string_view RowOf(const v1::Operand& operand, int64_t row) {
  const auto& held = operand.held();
  const auto found = std::ranges::lower_bound(held, row);
  int64_t index = row;
  if (!held.empty())
    index = found != held.end() && *found == row ? found - held.begin() : row % held.size();
  const int64_t bytes = operand.columns() * ElementBytes(ToDType(operand.type()));
  return std::string_view(operand.data()).substr(index * bytes, bytes);
}

void KeepRows(const std::set<int64_t>& rows, v1::Operand& operand) {
  std::string data;
  for (const int64_t row : rows) data += RowOf(operand, row);
  operand.set_data(std::move(data));
  operand.set_rows(std::ssize(rows));
  operand.clear_held();
}

class Restorer {
 public:
  Restorer(const v1::OperationRecord& record, OperationRunner& runner)
      : record_(record), runner_(runner) {}

  Operation Restore() {
    using enum Elementwise::Kind;
    const v1::Operand& x = record_.x();
    switch (record_.kind()) {
      case v1::RECORD_KIND_PRODUCT:
        return Product{.x = MatrixOf(x),
                       .w = RestoreWeights(),
                       .bias = MatrixOf(record_.bias()).data,
                       .y = runner_.NewMatrix(x.rows(), record_.w().rows())};
      case v1::RECORD_KIND_LOOKUP:
        return RestoreLookup();
      case v1::RECORD_KIND_NORM:
        return Normalization{
            MatrixOf(x),
            {MatrixOf(record_.gain()).data, MatrixOf(record_.bias()).data, record_.constant()},
            runner_.NewMatrix(x.rows(), x.columns())};
      case v1::RECORD_KIND_HEADS:
        return RestoreHeads();
      case v1::RECORD_KIND_ATTENTION:
        return RestoreAttention();
      case v1::RECORD_KIND_ADD:
        return ElementwiseOperation{MatrixOf(x), {.kind = kAdd, .out = MatrixOf(record_.before())}};
      case v1::RECORD_KIND_SCALE:
        return RestoreElementwise(kScale);
      case v1::RECORD_KIND_CAP:
        return RestoreElementwise(kCap);
      case v1::RECORD_KIND_ACTIVATE:
        return RestoreElementwise(kActivate);
      case v1::RECORD_KIND_GATE:
        return RestoreElementwise(kGate);
      default:
        static_assert(v1::RecordKind_ARRAYSIZE == 11,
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
                          .activation = record_.is_gelu() ? Activation::kGelu : Activation::kSilu};
    operation.out = runner_.NewMatrix(y.rows, y.columns / operation.Arity());
    return {y, operation};
  }

  // Row i is given position i, and the table's row i is its own rotations.
  HeadPreparation RestoreHeads() {
    Heads heads{.queries = record_.heads(), .keys = record_.key_heads(), .size = 1};
    heads.size = record_.x().columns() / heads.QkvColumns();
    return {runner_.NewSequence(heads, MatrixOf(record_.x())),
            {.query_gain = MatrixOf(record_.gain()).data,
             .key_gain = MatrixOf(record_.key_gain()).data,
             .epsilon = record_.constant(),
             .rotations = reinterpret_cast<const Rotation*>(MatrixOf(record_.rotations()).data)}};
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
    input = runner_.LastRow(input, record_.is_step());
    input.qkv = runner_.NewMatrix(1, input.heads.QkvColumns());
    runner_.backend().Upload(std::as_bytes(std::span(record_.x().data())), input.qkv.data);
    return {input, runner_.NewMatrix(1, width)};
  }

  const v1::OperationRecord& record_;
  OperationRunner& runner_;
};

}  // namespace

v1::OperationRecord KeepNeededRows(const v1::OperationRecord& record) {
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  for (const v1::Place& place : record.places()) {
    rows.insert(place.row());
    columns.insert(place.column());
  }
  v1::OperationRecord narrow = record;
  narrow.clear_is_step();
  KeepRows(rows, *narrow.mutable_x());
  if (record.has_before()) KeepRows(rows, *narrow.mutable_before());
  if (record.has_rotations()) KeepRows(rows, *narrow.mutable_rotations());
  const bool is_product = record.kind() == v1::RECORD_KIND_PRODUCT;
  if (is_product) KeepRows(columns, *narrow.mutable_w());
  if (is_product && record.has_w_scales()) KeepRows(columns, *narrow.mutable_w_scales());
  if (is_product && record.has_bias()) KeepRows(columns, *narrow.mutable_bias());
  for (v1::Place& place : *narrow.mutable_places()) {
    place.set_row(std::distance(rows.begin(), rows.find(place.row())));
    if (is_product) place.set_column(std::distance(columns.begin(), columns.find(place.column())));
  }
  return narrow;
}

Operation Restore(const v1::OperationRecord& record, OperationRunner& runner) {
  return Restorer(record, runner).Restore();
}

std::vector<uint32_t> ReadPlaces(Backend& backend, const Matrix& output,
                                 const v1::OperationRecord& record) {
  std::vector<uint32_t> bits;
  for (const v1::Place& place : record.places()) {
    bits.push_back(BitsOf(Download(backend, {output.Row(place.row()) + place.column(), 1, 1})[0]));
  }
  return bits;
}

std::vector<uint32_t> Recompute(const v1::OperationRecord& record) {
  const v1::OperationRecord narrow = KeepNeededRows(record);
  ReferenceBackend backend;
  OperationRunner runner(backend, ArithmeticNamed(record.arithmetic()).recomputed_as);
  const Operation operation = Restore(narrow, runner);
  runner.Run(operation);
  return ReadPlaces(backend, OutputOf(operation), narrow);
}

bool HasPromisedBits(const v1::OperationRecord& record) {
  return record.kind() != v1::RECORD_KIND_PRODUCT || IsReproducible(record.arithmetic());
}

}  // namespace reprofarm
