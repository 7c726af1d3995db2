#include "coordinator/diagnosis/inquiry.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "coordinator/diagnosis/explanation.h"
#include "coordinator/diagnosis/output_explanation.h"
#include "proto/case.h"
#include "proto/outputs.h"
#include "proto/pieces.h"

namespace reprofarm {
namespace {

// What an agent sends is only taken within bounds, so that no arithmetic on it can go wrong.
v1::Sighting Bounded(v1::Sighting sighting) {
  sighting.set_operation(Printable(sighting.operation(), kMaxOutputNameBytes));
  const bool is_sound =
      sighting.columns() > 0 && std::ranges::all_of(sighting.pieces(), [](const v1::Piece& piece) {
        return std::min(piece.position(), piece.first_element()) >= 0 &&
               std::max(piece.position(), piece.first_element()) <= kMaxElements;
      });
  const auto is_out_of_order = [](const v1::Piece& a, const v1::Piece& b) {
    return a.key() >= b.key();
  };
  if (!is_sound ||
      std::ranges::adjacent_find(sighting.pieces(), is_out_of_order) != sighting.pieces().end()) {
    sighting.clear_pieces();
  }
  return sighting;
}

// The first in which the two differ; 0 if they cannot tell.
int64_t FirstDifferingSequence(const v1::Transcript& first, const v1::Transcript& second) {
  const auto same = [](const v1::Continuation& a, const v1::Continuation& b) {
    return std::ranges::equal(a.fingerprints(), b.fingerprints());
  };
  const auto ends = std::ranges::mismatch(first.continuations(), second.continuations(), same);
  return ends.in1 == first.continuations().end() ? 0 : ends.in1 - first.continuations().begin();
}

class Steps {
 public:
  Steps(const v1::Case& spec, internal::Inquiry& inquiry)
      : spec_(spec), inquiry_(inquiry), explanation_(*inquiry.mutable_explanation()) {}

  std::vector<Order> Begin(const std::optional<v1::Kept>& kept, bool can_probe) {
    explanation_.set_state(v1::EXPLANATION_STATE_PENDING);
    explanation_.set_ruling(v1::RULING_UNDECIDED);
    if (kept) *inquiry_.mutable_kept() = *kept;
    if (kept && kept->has_record() && TakeKept()) {
      *inquiry_.mutable_suspect()->mutable_record() = kept->record();
      *inquiry_.mutable_peer()->mutable_record() = kept->record();
      Rule(spec_, inquiry_);
      return Close();
    }
    if (!can_probe)
      return End(v1::EXPLANATION_STATE_GIVEN_UP, "No device was there to run it again.");
    return {TraceFrom(0, 0)};
  }

  std::vector<Order> Continue(const Order& order, const v1::Outcome& outcome) {
    if (explanation_.state() != v1::EXPLANATION_STATE_PENDING) return {};
    internal::InquirySide& side =
        order.is_for_suspect ? *inquiry_.mutable_suspect() : *inquiry_.mutable_peer();
    const v1::ProbeResult& result = outcome.probe();
    if (order.probe.has_record()) return AfterRecord(side, result);
    if (!outcome.has_probe()) {
      const v1::Party& party = order.is_for_suspect ? explanation_.suspect() : explanation_.peer();
      return End(v1::EXPLANATION_STATE_GIVEN_UP,
                 Cat(party.device(), " could not run it again: ", outcome.problem().reason(), '.'));
    }
    *side.mutable_sighting() = Bounded(result.sighting());
    if (order.probe.has_trace()) return AfterTrace(order.probe.trace(), result.trace());
    return order.probe.has_hunt() ? AfterHunt(result) : AfterRead();
  }

 private:
  static Order TraceFrom(int64_t key, int64_t sequence) {
    Order order;
    order.probe.mutable_trace()->set_key(key);
    order.probe.mutable_trace()->set_sequence(sequence);
    return order;
  }

  std::vector<Order> AfterTrace(const v1::Probe::TraceFrom& asked, const v1::Trace& trace) {
    const bool goes_on =
        trace.is_cut_off() && trace.first_key() >= asked.key() && trace.first_key() < kMaxElements;
    inquiry_.set_next_key(goes_on ? trace.first_key() + kMaxTraceKeys : 0);
    Order order{.is_for_suspect = true};
    *order.probe.mutable_hunt()->mutable_trace() = trace;
    order.probe.mutable_hunt()->set_digest(inquiry_.peer().sighting().digest());
    return {order};
  }

  std::vector<Order> AfterHunt(const v1::ProbeResult& result) {
    const v1::Sighting& suspect = inquiry_.suspect().sighting();
    const v1::Sighting& peer = inquiry_.peer().sighting();
    explanation_.set_tries(explanation_.tries() + std::clamp(result.tries(), 0, 1000));
    if (suspect.digest() == peer.digest()) return EndUnseen();
    if (spec_.has_command()) {
      const std::string misfit = DescribeMisfit(inquiry_);
      if (!misfit.empty()) return End(v1::EXPLANATION_STATE_EXPLAINED, misfit);
    }
    if (!suspect.pieces().empty()) {
      Order order;
      *order.probe.mutable_read()->mutable_pieces() = suspect.pieces();
      for (v1::Piece& piece : *order.probe.mutable_read()->mutable_pieces()) piece.clear_values();
      return {order};
    }
    if (inquiry_.next_key() == 0) {
      return End(v1::EXPLANATION_STATE_GIVEN_UP,
                 "The digests differed again, though no operation's output did. Suspect the choice "
                 "of tokens, or the copy from the device to its host.");
    }
    return {TraceFrom(inquiry_.next_key(),
                      FirstDifferingSequence(suspect.transcript(), peer.transcript()))};
  }

  // In a model the sides may compute two pieces in different passes, so one piece is recorded.
  std::vector<Order> AfterRead() {
    if (spec_.has_command()) {
      if (!DescribeOutputDifferences(inquiry_)) return EndUnseen();
      return End(v1::EXPLANATION_STATE_EXPLAINED,
                 "The coordinator cannot compute a command's outputs, so it makes no ruling.");
    }
    const std::vector<DifferingElement> differences =
        FindDifferences(inquiry_.suspect().sighting(), inquiry_.peer().sighting());
    if (differences.empty()) return EndUnseen();
    DescribeDifferences(spec_, inquiry_);
    v1::Probe probe;
    *probe.mutable_record() = SpotsToRecord(differences, /*one_piece=*/spec_.has_model());
    return {{.is_for_suspect = true, .probe = probe}, {.is_for_suspect = false, .probe = probe}};
  }

  std::vector<Order> AfterRecord(internal::InquirySide& side, const v1::ProbeResult& result) {
    side.set_has_recorded(true);
    if (result.has_record()) *side.mutable_record() = result.record();
    if (!inquiry_.suspect().has_recorded() || !inquiry_.peer().has_recorded()) return {};
    Rule(spec_, inquiry_);
    return Close();
  }

  // Makes the two executions that the suspect's worker kept the sides. Returns whether they differ.
  bool TakeKept() {
    const v1::Sighting later = Bounded(inquiry_.kept().later());
    const v1::Sighting first = Bounded(inquiry_.kept().first());
    if (FindDifferences(later, first).empty()) return false;
    *inquiry_.mutable_suspect()->mutable_sighting() = later;
    *inquiry_.mutable_peer()->mutable_sighting() = first;
    *explanation_.mutable_peer() = explanation_.suspect();
    return true;
  }

  std::vector<Order> EndUnseen() {
    return End(v1::EXPLANATION_STATE_DID_NOT_RECUR,
               Cat("It did not recur in ", Count(explanation_.tries(), "more execution"), '.'));
  }

  std::vector<Order> End(v1::ExplanationState state, const std::string& summary) {
    explanation_.set_state(state);
    explanation_.set_summary(summary);
    if (TakeKept()) {
      DescribeDifferences(spec_, inquiry_);
      *explanation_.mutable_summary() +=
          " This is what the worker kept when a repeat differed from its first, here called the "
          "peer. An earlier operation may be the cause.";
    }
    return Close();
  }

  // Only the suspect's record is needed from here on, for the bundle.
  std::vector<Order> Close() {
    inquiry_.clear_kept();
    inquiry_.mutable_suspect()->clear_sighting();
    inquiry_.mutable_peer()->clear_sighting();
    inquiry_.mutable_peer()->clear_record();
    if (!explanation_.has_bundle()) inquiry_.mutable_suspect()->clear_record();
    return {};
  }

  const v1::Case& spec_;
  internal::Inquiry& inquiry_;
  v1::Explanation& explanation_;
};

}  // namespace

std::vector<Order> BeginInquiry(const v1::Case& spec, internal::Inquiry& inquiry,
                                const std::optional<v1::Kept>& kept, bool can_probe) {
  return Steps(spec, inquiry).Begin(kept, can_probe);
}

std::vector<Order> ContinueInquiry(const v1::Case& spec, internal::Inquiry& inquiry,
                                   const Order& order, const v1::Outcome& outcome) {
  return Steps(spec, inquiry).Continue(order, outcome);
}

}  // namespace reprofarm
