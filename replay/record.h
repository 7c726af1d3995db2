// Runs an operation again from its record, on any back end.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/operation_runner.h"
#include "kernels/tensor_cores/generations.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// Records come from agents and from files. This throws ErrorKind::kBadInput unless one is safe to
// hand to the functions below.
void CheckRecord(const v1::OperationRecord& record);

// The bytes of one row. Rows that the operand does not hold repeat those that it does.
std::string_view RowOf(const v1::Operand& operand, int64_t row);

// Cuts a record down to the rows that its places depend on, numbered anew. Two narrowed records are
// equal if those inputs are.
v1::OperationRecord KeepNeededRows(const v1::OperationRecord& record);

// Sets the operation up in its recorded shape, on the runner's device. Rows that the record does
// not hold repeat those that it does.
Operation Restore(const v1::OperationRecord& record, OperationRunner& runner);

// What must be put back before a restored operation runs again: its output, which some operations
// read, or the state that it updates.
Matrix OverwrittenInput(const Operation& restored);

// The output's bits at the record's places.
std::vector<uint32_t> ReadPlaces(Backend& backend, const Matrix& output,
                                 const v1::OperationRecord& record);

// Computes the bits at the record's places on the scalar reference back end. It uses the arithmetic
// that `recomputed_as` names.
std::vector<uint32_t> Recompute(const v1::OperationRecord& record);

// Whether the case's arithmetic promises exactly the bits that Recompute gives.
bool HasPromisedBits(const v1::Case& spec, const v1::OperationRecord& record);

// The rule by which an architecture's tensor cores multiply in the record's arithmetic, if any.
std::optional<TensorRule> RuleOfRecord(const v1::OperationRecord& record,
                                       std::string_view architecture);

// Makes a CPU emulate the tensor cores that the record is from, if it is from any. Throws
// ErrorKind::kBadInput on a GPU whose tensor cores follow another rule.
void MatchTensorCores(const v1::OperationRecord& record, Backend& backend);

}  // namespace reprofarm
