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
  // For a case of one operation.
  OutputChunker() = default;
  OutputChunker(const v1::ModelCase& model, int64_t ordinal_bound);

  int64_t FirstKeyOf(int64_t sequence) const;

  // By key.
  std::vector<PieceView> Cut(const TracePoint& point) const;
  // One for each of those.
  static std::vector<uint64_t> Fingerprints(Backend& backend, const TracePoint& point);

 private:
  std::vector<int64_t> first_tokens_;  // Of each sequence, with room for all its new tokens.
  int64_t ordinal_bound_ = 0;
};

// Adds a piece of the operation to a sighting, as long as that has room. `read` gives its values.
void AddPiece(v1::Sighting& sighting, const TracePoint& point, const PieceView& view,
              uint64_t fingerprint, const std::function<std::vector<float>()>& read);

// The elements of an output that the first spots are, as far as its pieces have them.
std::vector<int64_t> Locate(const v1::Probe::Record& record, const std::vector<PieceView>& views);

// The piece's elements, from the device.
std::vector<float> ReadPiece(Backend& backend, const TracePoint& point, const PieceView& view);

}  // namespace reprofarm
