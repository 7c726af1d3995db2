#include "replay/recorder.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "proto/pieces.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

// An operand up to this size is recorded whole, so that a replay runs on the real data.
constexpr int64_t kWholeOperandBytes = kMaxRecordBytes / 4;
constexpr int64_t kFloatBytes = sizeof(float);

// FP16 holds the value, so nothing is rounded.
uint16_t NarrowToF16(float value) {
  const uint32_t sign = (BitsOf(value) & kSignBit) >> 16;
  const uint32_t magnitude = BitsOf(value) & ~kSignBit;
  uint32_t bits = (magnitude >> 13) - ((127 - 15) << 10);
  if (!IsFinite(value)) bits = IsNan(value) ? 0x7E00 : 0x7C00;
  if (magnitude < BitsOf(0x1p-14F))
    bits = static_cast<uint32_t>(FloatFromBits(magnitude) * 0x1p24F);
  return static_cast<uint16_t>(sign | bits);
}

// Stores the values in the type that the device holds. Rounded weights stay FP32, which is exact.
void SetElements(v1::Operand& operand, DType dtype, const std::vector<float>& values) {
  static_assert(v1::WeightType_MAX == v1::WEIGHT_TYPE_F32, "handle the new type here");
  operand.set_type(ToWeightType(dtype));
  if (operand.type() == v1::WEIGHT_TYPE_F32) return operand.set_data(std::string(BytesOf(values)));
  std::vector<uint16_t> narrow(values.size());
  std::ranges::transform(values, narrow.begin(), dtype == DType::kF16 ? NarrowToF16 : NarrowToBf16);
  operand.set_data(std::string(BytesOf(narrow)));
}

v1::RecordKind RecordKindOf(Elementwise::Kind kind) {
  switch (kind) {
    case Elementwise::Kind::kAdd:
      return v1::RECORD_KIND_ADD;
    case Elementwise::Kind::kScale:
      return v1::RECORD_KIND_SCALE;
    case Elementwise::Kind::kCap:
      return v1::RECORD_KIND_CAP;
    case Elementwise::Kind::kActivate:
      return v1::RECORD_KIND_ACTIVATE;
    case Elementwise::Kind::kGate:
      return v1::RECORD_KIND_GATE;
    case Elementwise::Kind::kNone:
      break;
  }
  throw Error(ErrorKind::kInternal, "there is no operation to record");
}

class Recorder {
 public:
  Recorder(Backend& backend, v1::OperationRecord& record) : backend_(backend), record_(record) {}

  void operator()(const Product& product) {
    record_.set_kind(v1::RECORD_KIND_PRODUCT);
    KeepPlacesThatFit(2 * product.x.columns);
    ReadRows(product.x.AsTensor(), Rows(), *record_.mutable_x());
    ReadRows(product.w, Columns(), *record_.mutable_w());
    if (product.w.is_scaled) ReadRows(product.w.Scales(), Columns(), *record_.mutable_w_scales());
    if (product.bias == nullptr) return;
    ReadRows(Floats(product.bias, product.y.columns, 1), Columns(), *record_.mutable_bias());
  }

  void operator()(const Lookup& lookup) {
    record_.set_kind(v1::RECORD_KIND_LOOKUP);
    KeepPlacesThatFit(lookup.out.columns);
    ReadByRow(lookup.table, lookup.out.rows, *record_.mutable_x(),
              [&](int64_t row) { return ReadOne(lookup.indices + row); });
  }

  void operator()(const Normalization& it) {
    record_.set_kind(v1::RECORD_KIND_NORM);
    record_.set_constant(it.norm.epsilon);
    KeepPlacesThatFit(3 * it.x.columns);
    ReadRows(it.x.AsTensor(), Rows(), *record_.mutable_x());
    ReadRows(Floats(it.norm.gain, 1, it.x.columns), {0}, *record_.mutable_gain());
    if (it.norm.bias != nullptr) {
      ReadRows(Floats(it.norm.bias, 1, it.x.columns), {0}, *record_.mutable_bias());
    }
  }

  void operator()(const ElementwiseOperation& it) {
    using enum Elementwise::Kind;
    const Elementwise& operation = it.operation;
    record_.set_kind(RecordKindOf(operation.kind));
    record_.set_constant(operation.constant);
    switch (operation.activation) {
      case Activation::kSilu:
        break;
      case Activation::kGelu:
        record_.set_is_gelu(true);
    }
    KeepPlacesThatFit(2 * it.y.columns);
    ReadRows(it.y.AsTensor(), Rows(), *record_.mutable_x());
    if (operation.kind == kAdd)
      ReadRows(operation.out.AsTensor(), Rows(), *record_.mutable_before());
  }

  void operator()(const HeadPreparation& it) {
    const AttentionInput& input = it.input;
    const int64_t size = input.heads.size;
    record_.set_kind(v1::RECORD_KIND_HEADS);
    record_.set_heads(input.heads.queries);
    record_.set_key_heads(input.heads.keys);
    record_.set_constant(it.steps.epsilon);
    KeepPlacesThatFit(2 * input.qkv.columns);
    ReadRows(input.qkv.AsTensor(), Rows(), *record_.mutable_x());
    if (it.steps.query_gain != nullptr) {
      ReadRows(Floats(it.steps.query_gain, 1, size), {0}, *record_.mutable_gain());
      ReadRows(Floats(it.steps.key_gain, 1, size), {0}, *record_.mutable_key_gain());
    }
    if (it.steps.rotations == nullptr) return;
    ReadByRow(Floats(it.steps.rotations, input.positions, size), input.qkv.rows,
              *record_.mutable_rotations(),
              [&](int64_t row) { return ReadOne(input.places + row).position; });
  }

  // Whole blocks of keys before the window are left out, which does not change the order of sums.
  void operator()(const Attention& it) {
    const AttentionInput& input = it.input;
    const int64_t size = input.heads.size;
    const int64_t width = input.heads.queries / input.heads.keys * size;
    const int64_t row = record_.places(0).row();
    const int64_t key_head = record_.places(0).column() / width;
    KeepPlacesWhile([&](const v1::Place& place) {
      return place.row() == row && place.column() / width == key_head;
    });
    for (v1::Place& place : *record_.mutable_places()) {
      place.set_row(0);
      place.set_column(place.column() % width);
    }
    const TokenPlace token = ReadOne(input.places + row);
    const KvCache& cache = input.cache;
    const int64_t block = cache.keys.is_scaled ? kBlockKeys : kKeyBlock;
    const int64_t first = input.scoring.FirstSeen(token.position) / block * block;
    const int64_t count = token.position + 1 - first;
    if (2 * count *
            ((size * ElementBytes(cache.keys.dtype)) + (cache.keys.is_scaled ? kFloatBytes : 0)) >
        kMaxRecordBytes)
      return record_.clear_places();

    record_.set_kind(v1::RECORD_KIND_ATTENTION);
    record_.set_constant(input.scoring.scale);
    record_.set_cap(input.scoring.cap);
    record_.set_window(input.scoring.window);
    record_.set_is_step(input.partials != nullptr);
    ReadRows(Floats(input.qkv.Row(row) + (key_head * width), 1, width), {0}, *record_.mutable_x());
    std::vector<int32_t> rows(count);
    std::iota(rows.begin(), rows.end(),
              static_cast<int32_t>(cache.RowOf(key_head, token.first_slot + first)));
    const auto read = [&](const Tensor& tensor, v1::Operand* operand) {
      operand->set_rows(count);
      Gather(tensor, rows, *operand);
    };
    read(cache.keys, record_.mutable_keys());
    read(cache.values, record_.mutable_values());
    if (!cache.keys.is_scaled) return;
    read(cache.keys.Scales(), record_.mutable_key_scales());
    read(cache.values.Scales(), record_.mutable_value_scales());
  }

 private:
  static Tensor Floats(const void* data, int64_t rows, int64_t columns) {
    return Tensor::RowMajor(const_cast<void*>(data), DType::kF32, rows, columns);
  }

  template <typename T>
  T ReadOne(const T* element) {
    T value{};
    backend_.Download(element, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  template <typename Keep>
  void KeepPlacesWhile(Keep keep) {
    auto& places = *record_.mutable_places();
    places.erase(std::find_if_not(places.begin(), places.end(), keep), places.end());
  }

  void KeepPlacesThatFit(int64_t floats_for_each) {
    int64_t room = (kMaxRecordBytes - kWholeOperandBytes) / kFloatBytes;
    KeepPlacesWhile([&](const v1::Place&) { return (room -= floats_for_each) >= 0; });
  }

  std::set<int64_t> Distinct(int64_t (v1::Place::*coordinate)() const) const {
    std::set<int64_t> distinct;
    for (const v1::Place& place : record_.places()) distinct.insert((place.*coordinate)());
    return distinct;
  }
  std::set<int64_t> Rows() const { return Distinct(&v1::Place::row); }
  std::set<int64_t> Columns() const { return Distinct(&v1::Place::column); }

  void Gather(const Tensor& tensor, const std::vector<int32_t>& rows, v1::Operand& operand) {
    operand.set_columns(tensor.columns);
    if (record_.places().empty()) return;
    const DeviceArray<int32_t> indices(backend_, rows);
    const DeviceMatrix out(backend_, std::ssize(rows), tensor.columns);
    // The integers of a scaled tensor travel as FP16, whatever type the back end keeps them in.
    backend_.Gather(tensor.Integers(), indices.data(), out.view());
    SetElements(operand, tensor.is_scaled ? DType::kF16 : tensor.dtype, out.Download());
  }

  void ReadRows(const Tensor& tensor, const std::set<int64_t>& needed, v1::Operand& operand) {
    std::vector<int32_t> rows(needed.begin(), needed.end());
    if (tensor.rows * tensor.columns * kFloatBytes <= kWholeOperandBytes) {
      rows.resize(tensor.rows);
      std::iota(rows.begin(), rows.end(), 0);
    } else {
      operand.mutable_held()->Add(needed.begin(), needed.end());
    }
    operand.set_rows(tensor.rows);
    Gather(tensor, rows, operand);
  }

  // Reads an operand that has one of the table's rows for each of the output's rows.
  void ReadByRow(const Tensor& table, int64_t rows, v1::Operand& operand,
                 const std::function<int32_t(int64_t)>& table_row_of) {
    std::vector<int32_t> indices;
    for (const int64_t row : Rows()) {
      operand.add_held(row);
      // The index is clamped, since it comes from the memory of a device that may be faulty.
      indices.push_back(std::clamp(table_row_of(row), 0, static_cast<int32_t>(table.rows) - 1));
    }
    operand.set_rows(rows);
    Gather(table, indices, operand);
  }

  Backend& backend_;
  v1::OperationRecord& record_;
};

}  // namespace

std::optional<v1::OperationRecord> RecordOperation(Backend& backend, const Operation& operation,
                                                   const std::string& arithmetic,
                                                   const std::vector<int64_t>& elements) {
  if (elements.empty()) return std::nullopt;
  v1::OperationRecord record;
  record.set_arithmetic(arithmetic);
  const int64_t columns = OutputOf(operation).columns;
  for (const int64_t element : elements) {
    v1::Place& place = *record.add_places();
    place.set_row(element / columns);
    place.set_column(element % columns);
  }
  std::visit(Recorder(backend, record), operation);
  if (record.places().empty()) return std::nullopt;
  return record;
}

}  // namespace reprofarm
