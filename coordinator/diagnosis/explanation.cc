#include "coordinator/diagnosis/explanation.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "coordinator/diagnosis/record.h"
#include "proto/pieces.h"

namespace reprofarm {
namespace {

std::string HighestFirst(uint32_t bits) {
  return {static_cast<char>(bits >> 24), static_cast<char>(bits >> 16),
          static_cast<char>(bits >> 8), static_cast<char>(bits)};
}

// Consecutive numbers get consecutive ranks, and both zeros the same.
int64_t RankOf(uint32_t bits) {
  const int64_t magnitude = bits & ~kSignBit;
  return (bits & kSignBit) != 0 ? -magnitude : magnitude;
}

v1::Element DescribeElement(const DifferingElement& difference, int64_t row, int64_t column) {
  const uint32_t suspect = difference.first_bits;
  const uint32_t peer = difference.second_bits;
  v1::Element element;
  element.set_row(row);
  element.set_column(column);
  *element.mutable_suspect() = ValueOfBits(suspect);
  *element.mutable_peer() = ValueOfBits(peer);
  element.set_xor_mask(HighestFirst(suspect ^ peer));
  if (!IsNan(FloatFromBits(suspect)) && !IsNan(FloatFromBits(peer))) {
    element.set_ulps(std::abs(RankOf(suspect) - RankOf(peer)));
  }
  return element;
}

// At the earliest step, and of those in the first sequence.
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

// Why the records cannot be used; empty if they can.
std::string WhyNoRuling(const v1::Case& spec, const internal::Inquiry& inquiry) {
  const v1::OperationRecord& record = inquiry.suspect().record();
  if (!inquiry.suspect().has_record() || !inquiry.peer().has_record()) {
    return "The operation's inputs were too large to send, or a side failed to, so nothing was "
           "computed again.";
  }
  try {
    CheckRecord(record);
    CheckRecord(inquiry.peer().record());
  } catch (const Error& error) {
    return Cat("Nothing was computed again, as ", error.what(), '.');
  }
  if (record.arithmetic() != spec.arithmetic() ||
      record.places_size() > inquiry.explanation().elements_size() ||
      Narrow(record).SerializeAsString() != Narrow(inquiry.peer().record()).SerializeAsString()) {
    return "The sides gave this operation different inputs, though all earlier outputs agree. "
           "Suspect the weights or the KV cache in one side's memory.";
  }
  return "";
}

void SwapSides(const v1::Case& spec, internal::Inquiry& inquiry) {
  inquiry.mutable_suspect()->Swap(inquiry.mutable_peer());
  v1::Explanation& explanation = *inquiry.mutable_explanation();
  explanation.mutable_suspect()->Swap(explanation.mutable_peer());
  DescribeDifferences(spec, inquiry);
}

std::string RulingText(const v1::Explanation& explanation, int64_t elements) {
  const std::string& suspect = explanation.suspect().device();
  const std::string& peer = explanation.peer().device();
  const std::string computed = Cat("The coordinator computed ", Count(elements, "element"),
                                   " again from the operation's inputs: ");
  if (explanation.ruling() == v1::RULING_BOTH_ARE_WRONG) return computed + "both sides are wrong.";
  if (suspect == peer)
    return Cat(computed, suspect, " was wrong in one execution, and right in the other.");
  return Cat(computed, suspect, " is wrong, and ", peer, " is right.");
}

}  // namespace

v1::Value ValueOfBits(uint32_t bits) {
  v1::Value value;
  value.set_number(FloatFromBits(bits));
  value.set_bits(HighestFirst(bits));
  return value;
}

v1::Extent ExtentOf(const std::set<int64_t>& indices) {
  v1::Extent extent;
  extent.set_first(*indices.begin());
  extent.set_last(*indices.rbegin());
  extent.set_count(std::ssize(indices));
  return extent;
}

void DescribeDifferences(const v1::Case& spec, internal::Inquiry& inquiry) {
  const v1::Sighting& suspect = inquiry.suspect().sighting();
  const v1::Sighting& peer = inquiry.peer().sighting();
  const std::vector<DifferingElement> differences = FindDifferences(suspect, peer);
  if (differences.empty()) return;
  v1::Explanation& explanation = *inquiry.mutable_explanation();
  explanation.set_operation(suspect.operation());
  explanation.set_layer(suspect.layer());
  explanation.set_differing_elements(std::ssize(differences));
  explanation.set_has_more(std::max(suspect.wanted_pieces(), peer.wanted_pieces()) >
                           std::min(suspect.pieces_size(), peer.pieces_size()));
  explanation.clear_elements();
  std::set<int64_t> rows;
  std::set<int64_t> columns;
  for (const DifferingElement& difference : differences) {
    const int64_t index = difference.piece->first_element() + difference.offset;
    const int64_t row = spec.has_model() ? difference.piece->position() : index / suspect.columns();
    rows.insert(row);
    columns.insert(index % suspect.columns());
    if (explanation.elements_size() == kMostElements) continue;
    *explanation.add_elements() = DescribeElement(difference, row, index % suspect.columns());
  }
  *explanation.mutable_rows() = ExtentOf(rows);
  *explanation.mutable_columns() = ExtentOf(columns);
  if (!spec.has_model()) return;
  DescribeToken(spec.model(), *differences.front().piece, explanation);
  if (const auto split = FindTokenSplit(suspect.transcript(), peer.transcript())) {
    *explanation.mutable_first_token() = *split;
  }
}

void Rule(const v1::Case& spec, internal::Inquiry& inquiry) {
  DescribeDifferences(spec, inquiry);
  v1::Explanation& explanation = *inquiry.mutable_explanation();
  explanation.set_state(v1::EXPLANATION_STATE_EXPLAINED);
  explanation.set_ruling(v1::RULING_UNDECIDED);
  explanation.set_summary(WhyNoRuling(spec, inquiry));
  if (!explanation.summary().empty()) return;

  const std::vector<uint32_t> right = Recompute(inquiry.suspect().record());
  const auto is_wrong = [&](const v1::Value& (v1::Element::*side)() const) {
    return !std::ranges::equal(right, explanation.elements() | std::views::take(right.size()), {},
                               HighestFirst,
                               [&](const v1::Element& it) { return (it.*side)().bits(); });
  };
  const bool is_defined = IsDefined(inquiry.suspect().record());
  if (is_defined && !is_wrong(&v1::Element::suspect)) SwapSides(spec, inquiry);
  for (int i = 0; i < std::ssize(right); ++i) {
    *explanation.mutable_elements(i)->mutable_reference() = ValueOfBits(right[i]);
  }
  explanation.set_has_bundle(true);
  if (!is_defined) {
    return explanation.set_summary(
        "Both sides had the same inputs. A vendor's product promises no particular bits, so "
        "neither "
        "is wrong; the reference is that of ordered arithmetic.");
  }
  const bool both = is_wrong(&v1::Element::peer);
  explanation.set_ruling(both ? v1::RULING_BOTH_ARE_WRONG : v1::RULING_SUSPECT_IS_WRONG);
  explanation.set_summary(RulingText(explanation, std::ssize(right)));
  // An error that left the digest as it was says nothing against that digest.
  const std::string& digest = inquiry.suspect().sighting().digest();
  if (digest == inquiry.peer().sighting().digest()) return;
  inquiry.add_refuted(digest);
  if (both) inquiry.add_refuted(inquiry.peer().sighting().digest());
}

}  // namespace reprofarm
