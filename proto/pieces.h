// Limits on the pieces of probe.proto, and where two executions' pieces differ.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/probe.pb.h"

namespace reprofarm {

// Together these keep every message below the 16 MiB that the coordinator takes.
inline constexpr int64_t kMaxTraceKeys = int64_t{1} << 19;
inline constexpr int64_t kMaxSightingBytes = int64_t{2} << 20;
inline constexpr int64_t kMaxRecordBytes = int64_t{8} << 20;
// The most elements that the coordinator recomputes for one mismatch.
inline constexpr int kMaxRecordedSpots = 16;

struct DifferingElement {
  const v1::Piece* piece;  // The piece in the first sighting.
  int64_t offset;          // In elements.
  uint64_t first_bits;
  uint64_t second_bits;
};

// Compares the pieces that both have, in order of key and offset. An element has up to 8 bytes.
std::vector<DifferingElement> FindDifferences(const v1::Sighting& first, const v1::Sighting& second,
                                              size_t element_bytes = sizeof(float));

// A probe to record the first few differences, or with `one_piece` only those in the first piece.
v1::Probe::Record SpotsToRecord(const std::vector<DifferingElement>& differences, bool one_piece);

}  // namespace reprofarm
