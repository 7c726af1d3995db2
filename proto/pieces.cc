#include "proto/pieces.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace reprofarm {
namespace {

uint32_t BitsAt(const v1::Piece& piece, size_t offset) {
  uint32_t bits = 0;
  std::memcpy(&bits, &piece.values()[offset * sizeof(bits)], sizeof(bits));
  return bits;
}

}  // namespace

std::vector<DifferingElement> FindDifferences(const v1::Sighting& first,
                                              const v1::Sighting& second) {
  std::map<int64_t, const v1::Piece*> others;
  for (const v1::Piece& piece : second.pieces()) others[piece.key()] = &piece;
  std::vector<DifferingElement> differences;
  for (const v1::Piece& piece : first.pieces()) {
    const auto other = others.find(piece.key());
    if (other == others.end()) continue;
    const size_t length =
        std::min(piece.values().size(), other->second->values().size()) / sizeof(uint32_t);
    for (size_t i = 0; i < length; ++i) {
      const DifferingElement element{&piece, static_cast<int64_t>(i), BitsAt(piece, i),
                                     BitsAt(*other->second, i)};
      if (element.first_bits != element.second_bits) differences.push_back(element);
    }
  }
  return differences;
}

v1::Probe::Record SpotsToRecord(const std::vector<DifferingElement>& differences, bool one_piece) {
  v1::Probe::Record record;
  for (const DifferingElement& element : differences) {
    if (record.spots_size() == kMaxRecordedSpots) break;
    if (one_piece && element.piece != differences.front().piece) break;
    v1::Spot& spot = *record.add_spots();
    spot.set_key(element.piece->key());
    spot.set_offset(element.offset);
  }
  return record;
}

}  // namespace reprofarm
