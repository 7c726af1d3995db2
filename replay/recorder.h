// Copies an operation's inputs from the device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/operation.h"
#include "proto/probe.pb.h"

namespace reprofarm {

// Returns the record for these elements of the output, given by row-major index, or for as many of
// the first as fit kMaxRecordBytes. Returns nothing if not even one does. The inputs must not have
// been overwritten.
std::optional<v1::OperationRecord> RecordOperation(Backend& backend, const Operation& operation,
                                                   const std::string& arithmetic,
                                                   const std::vector<int64_t>& elements);

}  // namespace reprofarm
