#include "agent/probes/output_chunker.h"

#include <algorithm>

#include "proto/pieces.h"

namespace reprofarm {
namespace {

// Short pieces let a sighting hold many scattered errors.
int64_t PieceLength(const TracePoint& point) {
  constexpr int64_t kShortest = 64;
  if (!point.tokens.empty()) return point.output.columns;
  return std::max(kShortest, CeilDiv(point.output.Elements(), kMaxTraceKeys));
}

}  // namespace

OutputChunker::OutputChunker(const v1::ModelCase& model, int64_t ordinal_bound)
    : ordinal_bound_(ordinal_bound) {
  int64_t tokens = 0;
  for (const v1::Prompt& prompt : model.prompts()) {
    first_tokens_.push_back(tokens);
    tokens += prompt.tokens_size() + model.new_tokens();
  }
}

int64_t OutputChunker::FirstKeyOf(int64_t sequence) const {
  if (sequence < 0 || sequence >= std::ssize(first_tokens_)) return 0;
  return first_tokens_[sequence] * ordinal_bound_;
}

std::vector<PieceView> OutputChunker::Cut(const TracePoint& point) const {
  const int64_t length = PieceLength(point);
  const int64_t elements = point.output.Elements();
  std::vector<PieceView> views(CeilDiv(elements, length));
  for (int64_t i = 0; i < std::ssize(views); ++i) {
    PieceView& view = views[i] = {
        .key = i, .first_element = i * length, .length = std::min(length, elements - (i * length))};
    if (point.tokens.empty()) continue;
    view.token = point.tokens[i];
    view.key =
        FirstKeyOf(view.token.sequence) + (view.token.position * ordinal_bound_) + point.ordinal;
  }
  return views;
}

std::vector<uint64_t> OutputChunker::Fingerprints(Backend& backend, const TracePoint& point) {
  const int64_t length = PieceLength(point);
  const Matrix whole{point.output.data, point.output.Elements() / length, length};
  const Matrix rest{whole.Row(whole.rows), 1, point.output.Elements() % length};
  std::vector<uint64_t> fingerprints = backend.FingerprintRows(whole.AsTensor());
  if (rest.columns > 0) fingerprints.push_back(backend.FingerprintRows(rest.AsTensor()).front());
  return fingerprints;
}

void AddPiece(v1::Sighting& sighting, const TracePoint& point, const PieceView& view,
              uint64_t fingerprint, const std::function<std::vector<float>()>& read) {
  constexpr int64_t kPieceOverhead = 48;
  sighting.set_wanted_pieces(sighting.wanted_pieces() + 1);
  if (sighting.pieces().empty()) {
    sighting.set_layer(point.layer);
    sighting.set_operation(std::string(point.operation));
    sighting.set_columns(point.output.columns);
  } else if (sighting.wanted_pieces() * (std::ssize(sighting.pieces(0).values()) + kPieceOverhead) >
             kMaxSightingBytes) {
    return;
  }
  v1::Piece& piece = *sighting.add_pieces();
  piece.set_key(view.key);
  piece.set_fingerprint(fingerprint);
  piece.set_values(std::string(BytesOf(read()).substr(0, kMaxSightingBytes)));
  piece.set_sequence(view.token.sequence);
  piece.set_position(view.token.position);
  if (point.tokens.empty()) piece.set_first_element(view.first_element);
}

std::vector<int64_t> Locate(const v1::Probe::Record& record, const std::vector<PieceView>& views) {
  std::vector<int64_t> elements;
  for (const v1::Spot& spot : record.spots()) {
    const auto view = std::ranges::lower_bound(views, spot.key(), {}, &PieceView::key);
    if (view == views.end() || view->key != spot.key()) break;
    if (spot.offset() < 0 || spot.offset() >= view->length) break;
    elements.push_back(view->first_element + spot.offset());
  }
  return elements;
}

std::vector<float> ReadPiece(Backend& backend, const TracePoint& point, const PieceView& view) {
  return Download(backend, {point.output.data + view.first_element, 1, view.length});
}

}  // namespace reprofarm
