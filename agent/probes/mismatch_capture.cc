#include "agent/probes/mismatch_capture.h"

#include "agent/probes/output_chunker.h"
#include "proto/pieces.h"
#include "replay/recorder.h"

namespace reprofarm {

std::optional<v1::Kept> OutputCapture::Compare(const TracePoint& point, const Digest& digest) {
  if (first_digest_.empty()) {
    first_digest_ = digest;
    if (point.output.AsTensor().StoredBytes() <= kMaxHeldBytes) {
      first_ = Download(backend_, point.output);
    }
  }
  if (first_.empty() || digest == first_digest_) return std::nullopt;

  const std::vector<float> first = std::exchange(first_, {});
  const std::vector<float> later = Download(backend_, point.output);
  v1::Kept kept;
  kept.mutable_first()->set_digest(first_digest_);
  kept.mutable_later()->set_digest(digest);
  const std::vector<PieceView> views = OutputChunker().Cut(point);
  for (const PieceView& view : views) {
    const auto part_of = [&](const std::vector<float>& all) {
      return std::vector(&all[view.first_element], &all[view.first_element] + view.length);
    };
    if (BytesOf(part_of(first)) == BytesOf(part_of(later))) continue;
    AddPiece(*kept.mutable_first(), point, view, 0, [&] { return part_of(first); });
    AddPiece(*kept.mutable_later(), point, view, 0, [&] { return part_of(later); });
  }
  const v1::Probe::Record spots =
      SpotsToRecord(FindDifferences(kept.later(), kept.first()), /*one_piece=*/false);
  if (auto record = RecordOperation(backend_, point.operands, arithmetic_, Locate(spots, views))) {
    *kept.mutable_record() = std::move(*record);
  }
  return kept;
}

void LogitsCapture::Compare(TokenId token, const Matrix& logits, uint64_t fingerprint) {
  if (has_differed_) return;
  const auto held = held_.find({token.sequence, token.position});
  if (held == held_.end()) {
    if ((std::ssize(held_) + 1) * logits.AsTensor().StoredBytes() > kMaxHeldBytes) return;
    held_[{token.sequence, token.position}] = {fingerprint, Download(backend_, logits)};
    return;
  }
  if (held->second.fingerprint == fingerprint) return;

  has_differed_ = true;
  const TracePoint point{.operation = "logits", .output = logits, .tokens = {&token, 1}};
  const PieceView view{.length = logits.columns, .token = token};
  v1::Kept& kept = kept_.emplace();
  AddPiece(*kept.mutable_first(), point, view, held->second.fingerprint,
           [&] { return held->second.values; });
  AddPiece(*kept.mutable_later(), point, view, fingerprint,
           [&] { return Download(backend_, logits); });
  held_.clear();
}

}  // namespace reprofarm
