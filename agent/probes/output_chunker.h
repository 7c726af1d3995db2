// Cuts the outputs of a case's operations into the pieces of probe.proto.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/trace.h"
#include "proto/probe.pb.h"

namespace reprofarm {

struct PieceView {
  int64_t key = 0;
  int64_t first_element = 0;  // In the operation's output.
  int64_t length = 0;
  TokenId token{};
};

class OutputChunker {
 public:
  // The default chunker is for a case that is one operation.
  OutputChunker() = default;
  OutputChunker(const v1::ModelCase& model, int64_t ordinal_bound);

  int64_t FirstKeyOf(int64_t sequence) const;

  // Returns the pieces of an operation's output, in the order of their keys.
  std::vector<PieceView> Cut(const TracePoint& point) const;
  // Returns the fingerprint of each piece that Cut gives.
  static std::vector<uint64_t> Fingerprints(Backend& backend, const TracePoint& point);

 private:
  // Each sequence's first token index, counting all new tokens.
  std::vector<int64_t> first_tokens_;
  int64_t ordinal_bound_ = 0;
};

// Adds a piece of the operation to a sighting, if that has room. `read` returns the piece's values.
void AddPiece(v1::Sighting& sighting, const TracePoint& point, const PieceView& view,
              uint64_t fingerprint, const std::function<std::vector<float>()>& read);

// Maps the record's spots to element indices in an output. It stops at the first spot not in
// `views`.
std::vector<int64_t> Locate(const v1::Probe::Record& record, const std::vector<PieceView>& views);

// Downloads the piece's elements from the device.
std::vector<float> ReadPiece(Backend& backend, const TracePoint& point, const PieceView& view);

}  // namespace reprofarm
