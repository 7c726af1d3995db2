// Running an operation again from its record, on any back end.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/operation_runner.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// Records come from agents and from files. This throws ErrorKind::kBadInput unless one is safe to
// hand to the functions below.
void CheckRecord(const v1::OperationRecord& record);

// Only the rows that its places depend on, numbered anew. Two of these are equal if those inputs
// are.
v1::OperationRecord Narrow(const v1::OperationRecord& record);

// The operation in its recorded shape, on the rig's device. Rows that the record does not hold
// repeat those that it does.
Operation Restore(const v1::OperationRecord& record, OperationRunner& runner);

// The output's bits at the record's places.
std::vector<uint32_t> ReadPlaces(Backend& backend, const Matrix& output,
                                 const v1::OperationRecord& record);

// The same from the scalar reference. It computes in the arithmetic's `recomputed_as`.
std::vector<uint32_t> Recompute(const v1::OperationRecord& record);

// Whether the arithmetic promises those very bits.
bool IsDefined(const v1::OperationRecord& record);

}  // namespace reprofarm
