#include "replay/operand_reader.h"

#include <algorithm>
#include <numeric>

#include "proto/pieces.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

constexpr int64_t kWholeOperandBytes = kMaxRecordBytes / 4;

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

}  // namespace

void OperandReader::SetFloats(std::vector<float> values, int64_t rows, v1::Operand& operand) {
  for (float& value : values) value = Canonical(value);
  operand.set_rows(rows);
  operand.set_columns(std::ssize(values) / rows);
  SetElements(operand, DType::kF32, values);
}

void OperandReader::KeepPlacesWhile(const std::function<bool(const v1::Place&)>& keep) {
  auto& places = *record_.mutable_places();
  places.erase(std::find_if_not(places.begin(), places.end(), keep), places.end());
}

void OperandReader::KeepPlacesThatFit(int64_t floats_for_each) {
  int64_t room = (kMaxRecordBytes - kWholeOperandBytes) / kFloatBytes;
  KeepPlacesWhile([&](const v1::Place&) { return (room -= floats_for_each) >= 0; });
}

std::pair<int64_t, int64_t> OperandReader::KeepPlacesInOnePart(int64_t width) {
  const int64_t row = record_.places(0).row();
  const int64_t part = record_.places(0).column() / width;
  KeepPlacesWhile(
      [&](const v1::Place& place) { return place.row() == row && place.column() / width == part; });
  for (v1::Place& place : *record_.mutable_places()) {
    place.set_row(0);
    place.set_column(place.column() % width);
  }
  return {row, part};
}

std::set<int64_t> OperandReader::Distinct(int64_t (v1::Place::*coordinate)() const) const {
  std::set<int64_t> distinct;
  for (const v1::Place& place : record_.places()) distinct.insert((place.*coordinate)());
  return distinct;
}

void OperandReader::Gather(const Tensor& tensor, const std::vector<int32_t>& rows,
                           v1::Operand& operand) {
  operand.set_columns(tensor.columns);
  if (record_.places().empty()) return;
  const DeviceArray<int32_t> indices(backend_, rows);
  const DeviceMatrix out(backend_, std::ssize(rows), tensor.columns);
  // The integers of a scaled tensor travel as FP16, whatever type the back end keeps them in.
  backend_.Gather(tensor.Integers(), indices.data(), out.view());
  SetElements(operand, tensor.is_scaled ? DType::kF16 : tensor.dtype, out.Download());
}

void OperandReader::ReadRows(const Tensor& tensor, const std::set<int64_t>& needed,
                             v1::Operand& operand) {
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

void OperandReader::ReadByRow(const Tensor& table, int64_t rows, v1::Operand& operand,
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

}  // namespace reprofarm
