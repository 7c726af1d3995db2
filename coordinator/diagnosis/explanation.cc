#include "coordinator/diagnosis/explanation.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "base/format/printable.h"
#include "coordinator/diagnosis/elements.h"
#include "proto/cases/case.h"
#include "proto/pieces.h"
#include "replay/record.h"
#include "report/sentences/diagnosis.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxTextBytes = 16 << 10;

// Finds the earliest step at which a token differs, and the first sequence that differs there.
std::optional<v1::TokenSplit> FindTokenSplit(const v1::Transcript& suspect,
                                             const v1::Transcript& peer) {
  std::optional<v1::TokenSplit> first;
  for (int i = 0; i < std::min(suspect.continuations_size(), peer.continuations_size()); ++i) {
    const v1::Continuation& ours = suspect.continuations(i);
    const v1::Continuation& theirs = peer.continuations(i);
    const auto step = static_cast<int>(std::ranges::mismatch(ours.tokens(), theirs.tokens()).in1 -
                                       ours.tokens().begin());
    const int steps = std::min(
        {ours.tokens_size(), theirs.tokens_size(), ours.margins_size(), theirs.margins_size()});
    if (step >= steps || (first && first->step() <= step + 1)) continue;
    v1::TokenSplit& split = first.emplace();
    split.set_sequence(i + 1);
    split.set_step(step + 1);
    split.set_suspect_token(ours.tokens(step));
    split.set_peer_token(theirs.tokens(step));
    split.set_suspect_margin(ours.margins(step));
    split.set_peer_margin(theirs.margins(step));
  }
  return first;
}

void DescribeToken(const v1::ModelCase& model, const v1::Piece& piece,
                   v1::Explanation& explanation) {
  if (piece.sequence() < 0 || piece.sequence() >= model.prompts_size()) return;
  const int64_t prompt = model.prompts(static_cast<int>(piece.sequence())).tokens_size();
  explanation.set_sequence(piece.sequence() + 1);
  explanation.set_step(std::max<int64_t>(piece.position(), prompt - 1) - prompt + 2);
}

void DescribeTexts(const v1::Transcript& suspect, const v1::Transcript& peer,
                   v1::Explanation& explanation) {
  const int64_t sequence =
      explanation.has_first_token() ? explanation.first_token().sequence() : explanation.sequence();
  if (sequence < 1 || sequence > std::min(suspect.continuations_size(), peer.continuations_size()))
    return;
  const v1::Continuation& ours = suspect.continuations(static_cast<int>(sequence - 1));
  const v1::Continuation& theirs = peer.continuations(static_cast<int>(sequence - 1));
  const bool is_spelt = !ours.text().empty() && !theirs.text().empty();
  const auto text = [&](const v1::Continuation& it) {
    return PrintableLines(is_spelt ? it.text() : Join(it.tokens(), " "), kMaxTextBytes);
  };
  v1::Texts& texts = *explanation.mutable_texts();
  texts.set_sequence(sequence);
  texts.set_prompt(PrintableLines(theirs.prompt_text(), kMaxTextBytes));
  texts.set_suspect(text(ours));
  texts.set_peer(text(theirs));
}

// Why the records cannot be used; empty if they can.
std::string WhyNoRuling(const v1::Case& spec, const internal::Diagnosis& diagnosis) {
  const v1::OperationRecord& record = diagnosis.suspect().record();
  if (!diagnosis.suspect().has_record() || !diagnosis.peer().has_record())
    return sentences::kRecordMissing;
  try {
    CheckRecord(record);
    CheckRecord(diagnosis.peer().record());
  } catch (const Error& error) {
    return sentences::BadRecord(error.what());
  }
  if (record.arithmetic() != spec.arithmetic() ||
      record.places_size() > diagnosis.explanation().elements_size() ||
      KeepNeededRows(record).SerializeAsString() !=
          KeepNeededRows(diagnosis.peer().record()).SerializeAsString()) {
    return sentences::kRecordsDiffer;
  }
  return "";
}

void SwapSides(const v1::Case& spec, internal::Diagnosis& diagnosis) {
  diagnosis.mutable_suspect()->Swap(diagnosis.mutable_peer());
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  explanation.mutable_suspect()->Swap(explanation.mutable_peer());
  DescribeDifferences(spec, diagnosis);
}

}  // namespace

void DescribeDifferences(const v1::Case& spec, internal::Diagnosis& diagnosis) {
  const v1::Sighting& suspect = diagnosis.suspect().sighting();
  const v1::Sighting& peer = diagnosis.peer().sighting();
  const std::vector<DifferingElement> differences = FindDifferences(suspect, peer);
  if (differences.empty()) return;
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  explanation.set_operation(suspect.operation());
  explanation.set_layer(suspect.layer());
  explanation.set_has_more(std::max(suspect.wanted_pieces(), peer.wanted_pieces()) >
                           std::min(suspect.pieces_size(), peer.pieces_size()));
  std::vector<PlacedDifference> placed;
  for (const DifferingElement& it : differences) {
    const int64_t index = it.piece->first_element() + it.offset;
    placed.push_back(
        {KindOf(spec).GeneratesTokens() ? it.piece->position() : index / suspect.columns(),
         index % suspect.columns(), it.first_bits, it.second_bits});
  }
  const int64_t rows = KindOf(spec).OutputRows(spec, differences.front().piece->sequence());
  DescribeElements(placed, kBinary32, {rows, std::min(suspect.columns(), kMaxElements)},
                   explanation);
  if (!KindOf(spec).GeneratesTokens()) return;
  DescribeToken(spec.model(), *differences.front().piece, explanation);
  if (const auto split = FindTokenSplit(suspect.transcript(), peer.transcript())) {
    *explanation.mutable_first_token() = *split;
  }
  DescribeTexts(suspect.transcript(), peer.transcript(), explanation);
}

void RecomputeAndRule(const v1::Case& spec, internal::Diagnosis& diagnosis) {
  DescribeDifferences(spec, diagnosis);
  v1::Explanation& explanation = *diagnosis.mutable_explanation();
  explanation.set_state(v1::EXPLANATION_STATE_EXPLAINED);
  explanation.set_ruling(v1::RULING_UNDECIDED);
  explanation.set_summary(WhyNoRuling(spec, diagnosis));
  if (!explanation.summary().empty()) return;

  const std::vector<uint32_t> right = Recompute(diagnosis.suspect().record());
  const auto is_wrong = [&](const v1::Value& (v1::Element::*side)() const) {
    return !std::ranges::equal(
        right, explanation.elements() | std::views::take(right.size()), {},
        [](uint32_t bits) { return kBinary32.ValueOf(bits).bits(); },
        [&](const v1::Element& it) { return (it.*side)().bits(); });
  };
  const bool is_defined = HasPromisedBits(spec, diagnosis.suspect().record());
  if (is_defined && !is_wrong(&v1::Element::suspect)) SwapSides(spec, diagnosis);
  for (int i = 0; i < std::ssize(right); ++i) {
    *explanation.mutable_elements(i)->mutable_reference() = kBinary32.ValueOf(right[i]);
  }
  explanation.set_has_bundle(true);
  if (!is_defined) {
    return explanation.set_summary(UsesLibrary(spec) ? sentences::kNoPromisedBits
                                                     : sentences::kRuleNotConfirmed);
  }
  const bool both = is_wrong(&v1::Element::peer);
  explanation.set_ruling(both ? v1::RULING_BOTH_ARE_WRONG : v1::RULING_SUSPECT_IS_WRONG);
  explanation.set_summary(sentences::Ruling(explanation, std::ssize(right)));
  // An error that left the digest as it was says nothing against that digest.
  const std::string& digest = diagnosis.suspect().sighting().digest();
  if (digest == diagnosis.peer().sighting().digest()) return;
  diagnosis.add_refuted(digest);
  const std::string& peers = diagnosis.peer().sighting().digest();
  if (both) {
    diagnosis.add_refuted(peers);
  } else if (IsReproducible(spec.arithmetic()) && peers != kNonFiniteAnswer) {
    diagnosis.set_upheld(peers);
  }
}

}  // namespace reprofarm
