#include "replay/record.h"

#include <algorithm>
#include <set>

#include "kernels/reference/reference_backend.h"
#include "proto/cases/case.h"
#include "proto/weight_type.h"

namespace reprofarm {
namespace {

void KeepRows(const std::set<int64_t>& rows, v1::Operand& operand) {
  std::string data;
  for (const int64_t row : rows) data += RowOf(operand, row);
  operand.set_data(std::move(data));
  operand.set_rows(std::ssize(rows));
  operand.clear_held();
}

}  // namespace

std::string_view RowOf(const v1::Operand& operand, int64_t row) {
  const auto& held = operand.held();
  const auto found = std::ranges::lower_bound(held, row);
  int64_t index = row;
  if (!held.empty())
    index = found != held.end() && *found == row ? found - held.begin() : row % held.size();
  const int64_t bytes = operand.columns() * ElementBytes(ToDType(operand.type()));
  return std::string_view(operand.data()).substr(index * bytes, bytes);
}

v1::OperationRecord KeepNeededRows(const v1::OperationRecord& record) {
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  for (const v1::Place& place : record.places()) {
    rows.insert(place.row());
    columns.insert(place.column());
  }
  v1::OperationRecord narrow = record;
  narrow.clear_is_step();
  narrow.clear_is_expert();
  KeepRows(rows, *narrow.mutable_x());
  if (record.has_before()) KeepRows(rows, *narrow.mutable_before());
  if (record.has_rotations()) KeepRows(rows, *narrow.mutable_rotations());
  if (record.has_choices()) KeepRows(rows, *narrow.mutable_choices());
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
  MatchTensorCores(record, backend);
  OperationRunner runner(backend, ArithmeticNamed(record.arithmetic()).recomputed_as);
  const Operation operation = Restore(narrow, runner);
  runner.Run(operation);
  return ReadPlaces(backend, OutputOf(operation), narrow);
}

bool HasPromisedBits(const v1::Case& spec, const v1::OperationRecord& record) {
  if (record.kind() != v1::RECORD_KIND_PRODUCT) return true;
  if (DiffersByArchitecture(spec)) return HasConfirmedRule(spec, record.architecture());
  return !IsVendors(record.arithmetic());
}

std::optional<TensorRule> RuleOfRecord(const v1::OperationRecord& record,
                                       std::string_view architecture) {
  const std::optional<TensorType> type = ArithmeticNamed(record.arithmetic()).tensor_type;
  const std::optional<GpuGeneration> generation = GenerationOf(architecture);
  return type && generation ? generation->RuleFor(*type) : std::nullopt;
}

void MatchTensorCores(const v1::OperationRecord& record, Backend& backend) {
  const std::optional<GpuGeneration> generation = GenerationOf(record.architecture());
  if (!generation) return;
  const DeviceInfo& device = backend.info();
  if (!device.is_gpu) return backend.Emulate(generation->architecture);
  if (RuleOfRecord(record, device.architecture) == RuleOfRecord(record, record.architecture()))
    return;
  throw BadInput("the operation ran on the tensor cores of ", generation->architecture,
                 ", and those of ", device.architecture,
                 " give other bits; use such a card, or a CPU");
}

}  // namespace reprofarm
