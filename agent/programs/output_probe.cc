#include "agent/programs/output_probe.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "proto/outputs.h"
#include "proto/pieces.h"

namespace reprofarm {
namespace {

// A command gets fewer tries than other cases, as it may take minutes.
constexpr int kMaxTries = 4;

struct OutputPiece {
  const OutputSlice& slice;
  int64_t key;
  int64_t first_byte;
  std::string bytes;

  uint64_t Fingerprint() const {
    uint64_t fingerprint = 0;
    std::memcpy(&fingerprint, Sha256::Of(bytes).data(), sizeof(fingerprint));
    return std::max<uint64_t>(fingerprint, 1);
  }
};

// Visits the pieces with keys in [first_key, end_key), and returns the total number of keys. Keys
// run through all outputs, so those of two devices match up to the first output that differs in
// size. The transcripts show such a difference without any piece.
int64_t ForEachPiece(const WrittenOutputs& outputs, int64_t first_key, int64_t end_key,
                     const std::function<void(const OutputPiece&)>& visit) {
  int64_t key = 0;
  for (const OutputSlice& slice : outputs.slices) {
    const InputFile file(slice.file);
    for (int64_t at = 0; at < slice.bytes; at += kOutputPieceBytes, ++key) {
      if (key < first_key || key >= end_key) continue;
      visit({slice, key, at,
             file.Read(slice.offset + at, std::min(kOutputPieceBytes, slice.bytes - at))});
    }
  }
  return key;
}

// Adds the piece to the sighting, if there is room and no other output's pieces came first.
void Collect(const OutputPiece& found, v1::Sighting& sighting) {
  if (sighting.pieces().empty()) sighting.set_operation(found.slice.output.name());
  if (sighting.operation() != found.slice.output.name()) return;
  sighting.set_wanted_pieces(sighting.wanted_pieces() + 1);
  if (sighting.wanted_pieces() * kOutputPieceBytes > kMaxSightingBytes) return;
  v1::Piece& piece = *sighting.add_pieces();
  piece.set_key(found.key);
  piece.set_fingerprint(found.Fingerprint());
  piece.set_values(found.bytes);
  piece.set_first_element(found.first_byte);
}

void Trace(const WrittenOutputs& outputs, int64_t first_key, v1::Trace& trace) {
  trace.set_first_key(first_key);
  const int64_t keys =
      ForEachPiece(outputs, first_key, first_key + kMaxTraceKeys,
                   [&](const OutputPiece& piece) { trace.add_fingerprints(piece.Fingerprint()); });
  trace.set_is_cut_off(keys > first_key + kMaxTraceKeys);
}

// These two return whether another try could show more.
bool Hunt(const WrittenOutputs& outputs, const v1::Probe::Hunt& hunt, v1::Sighting& sighting) {
  if (sighting.digest() == hunt.digest()) return true;
  const v1::Trace& trace = hunt.trace();
  ForEachPiece(outputs, trace.first_key(), trace.first_key() + trace.fingerprints_size(),
               [&](const OutputPiece& piece) {
                 const auto index = static_cast<int>(piece.key - trace.first_key());
                 if (piece.Fingerprint() != trace.fingerprints(index)) Collect(piece, sighting);
               });
  return false;
}

bool Read(const WrittenOutputs& outputs, const v1::Probe::Read& read, v1::Sighting& sighting) {
  std::map<int64_t, uint64_t> others;
  for (const v1::Piece& piece : read.pieces()) others[piece.key()] = piece.fingerprint();
  if (others.empty()) return false;
  ForEachPiece(outputs, others.begin()->first, others.rbegin()->first + 1,
               [&](const OutputPiece& piece) {
                 if (others.contains(piece.key)) Collect(piece, sighting);
               });
  return std::ranges::all_of(sighting.pieces(), [&](const v1::Piece& piece) {
    return piece.fingerprint() == others[piece.key()];
  });
}

}  // namespace

v1::ProbeResult ProbeOutputs(const v1::Probe& probe,
                             const std::function<WrittenOutputs()>& execute) {
  if (!probe.has_trace() && !probe.has_hunt() && !probe.has_read()) {
    throw BadInput("a command has no such probe");
  }
  v1::ProbeResult result;
  for (bool again = true; again && result.tries() < kMaxTries;) {
    const WrittenOutputs outputs = execute();
    result.set_tries(result.tries() + 1);
    v1::Sighting& sighting = *result.mutable_sighting() = {};
    sighting.set_digest(DigestOfOutputs(outputs.transcript));
    sighting.set_columns(1);
    *sighting.mutable_transcript() = outputs.transcript;
    if (probe.has_trace()) {
      Trace(outputs, probe.trace().key(), *result.mutable_trace());
      break;
    }
    again = probe.has_hunt() ? Hunt(outputs, probe.hunt(), sighting)
                             : Read(outputs, probe.read(), sighting);
  }
  return result;
}

}  // namespace reprofarm
