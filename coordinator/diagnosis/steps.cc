#include "coordinator/diagnosis/steps.h"

#include <algorithm>

#include "base/format/printable.h"
#include "coordinator/diagnosis/explanation.h"
#include "coordinator/diagnosis/output_explanation.h"
#include "proto/cases/case.h"
#include "proto/outputs.h"
#include "proto/pieces.h"
#include "report/sentences/diagnosis.h"

namespace reprofarm {
namespace {

// Drops the pieces if an agent sent any out of range or out of order, so that using them is safe.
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

// Returns the first sequence whose fingerprints differ, or 0 if none does.
int64_t FirstDifferingSequence(const v1::Transcript& first, const v1::Transcript& second) {
  const auto same = [](const v1::Continuation& a, const v1::Continuation& b) {
    return std::ranges::equal(a.fingerprints(), b.fingerprints());
  };
  const auto ends = std::ranges::mismatch(first.continuations(), second.continuations(), same);
  return ends.in1 == first.continuations().end() ? 0 : ends.in1 - first.continuations().begin();
}

class Steps {
 public:
  Steps(const v1::Case& spec, internal::Diagnosis& diagnosis)
      : spec_(spec), diagnosis_(diagnosis), explanation_(*diagnosis.mutable_explanation()) {}

  std::vector<ProbeRequest> Begin(const std::optional<v1::Kept>& kept, bool can_probe,
                                  bool prefers_peer) {
    explanation_.set_state(v1::EXPLANATION_STATE_PENDING);
    explanation_.set_ruling(v1::RULING_UNDECIDED);
    if (kept) *diagnosis_.mutable_kept() = *kept;
    if (!(can_probe && prefers_peer) && RuleOnKept()) return Close();
    if (!can_probe) return End(v1::EXPLANATION_STATE_GIVEN_UP, sentences::kNoDeviceToRerun);
    return {TraceFrom(0, 0)};
  }

  std::vector<ProbeRequest> Continue(const ProbeRequest& request, const v1::Outcome& outcome) {
    if (explanation_.state() != v1::EXPLANATION_STATE_PENDING) return {};
    internal::DiagnosisSide& side =
        request.is_for_suspect ? *diagnosis_.mutable_suspect() : *diagnosis_.mutable_peer();
    const v1::ProbeResult& result = outcome.probe();
    if (request.probe.has_record()) return AfterRecord(side, result);
    if (!outcome.has_probe()) {
      const v1::Party& party =
          request.is_for_suspect ? explanation_.suspect() : explanation_.peer();
      return End(v1::EXPLANATION_STATE_GIVEN_UP,
                 sentences::RerunFailed(party.device(), outcome.problem().reason()));
    }
    *side.mutable_sighting() = Bounded(result.sighting());
    if (request.probe.has_trace()) return AfterTrace(request.probe.trace(), result.trace());
    return request.probe.has_hunt() ? AfterHunt(result) : AfterRead();
  }

 private:
  static ProbeRequest TraceFrom(int64_t key, int64_t sequence) {
    ProbeRequest request;
    request.probe.mutable_trace()->set_key(key);
    request.probe.mutable_trace()->set_sequence(sequence);
    return request;
  }

  std::vector<ProbeRequest> AfterTrace(const v1::Probe::TraceFrom& asked, const v1::Trace& trace) {
    const bool goes_on =
        trace.is_cut_off() && trace.first_key() >= asked.key() && trace.first_key() < kMaxElements;
    diagnosis_.set_next_key(goes_on ? trace.first_key() + kMaxTraceKeys : 0);
    ProbeRequest request{.is_for_suspect = true};
    *request.probe.mutable_hunt()->mutable_trace() = trace;
    request.probe.mutable_hunt()->set_digest(diagnosis_.peer().sighting().digest());
    return {request};
  }

  std::vector<ProbeRequest> AfterHunt(const v1::ProbeResult& result) {
    const v1::Sighting& suspect = diagnosis_.suspect().sighting();
    const v1::Sighting& peer = diagnosis_.peer().sighting();
    explanation_.set_tries(explanation_.tries() + std::clamp(result.tries(), 0, 1000));
    if (suspect.digest() == peer.digest()) return EndUnseen();
    if (KindOf(spec_).IsUsersProgram()) {
      if (std::string name = FindDigestToOpen(diagnosis_); !name.empty()) {
        diagnosis_.add_opened(std::move(name));
        return {TraceFrom(0, 0)};
      }
      const std::string misfit = DescribeShapeMismatch(diagnosis_);
      if (!misfit.empty()) return End(v1::EXPLANATION_STATE_EXPLAINED, misfit);
    }
    if (!suspect.pieces().empty()) {
      ProbeRequest request;
      *request.probe.mutable_read()->mutable_pieces() = suspect.pieces();
      for (v1::Piece& piece : *request.probe.mutable_read()->mutable_pieces()) piece.clear_values();
      return {request};
    }
    if (diagnosis_.next_key() == 0) {
      return End(v1::EXPLANATION_STATE_GIVEN_UP, sentences::kNoOperationDiffered);
    }
    return {TraceFrom(diagnosis_.next_key(),
                      FirstDifferingSequence(suspect.transcript(), peer.transcript()))};
  }

  // In a model the sides may compute two pieces in different passes, so one piece is recorded.
  std::vector<ProbeRequest> AfterRead() {
    if (KindOf(spec_).IsUsersProgram()) {
      if (!DescribeOutputDifferences(diagnosis_)) return EndUnseen();
      return End(v1::EXPLANATION_STATE_EXPLAINED, DescribeOperator(diagnosis_));
    }
    const std::vector<DifferingElement> differences =
        FindDifferences(diagnosis_.suspect().sighting(), diagnosis_.peer().sighting());
    if (differences.empty()) return EndUnseen();
    DescribeDifferences(spec_, diagnosis_);
    v1::Probe probe;
    *probe.mutable_record() =
        SpotsToRecord(differences, /*one_piece=*/KindOf(spec_).GeneratesTokens());
    return {{.is_for_suspect = true, .probe = probe}, {.is_for_suspect = false, .probe = probe}};
  }

  std::vector<ProbeRequest> AfterRecord(internal::DiagnosisSide& side,
                                        const v1::ProbeResult& result) {
    side.set_has_recorded(true);
    if (result.has_record()) *side.mutable_record() = result.record();
    if (!diagnosis_.suspect().has_recorded() || !diagnosis_.peer().has_recorded()) return {};
    RecomputeAndRule(spec_, diagnosis_);
    return Close();
  }

  // Takes the suspect's two captured executions as the two sides. Returns whether they differ.
  bool TakeKept() {
    const v1::Sighting later = Bounded(diagnosis_.kept().later());
    const v1::Sighting first = Bounded(diagnosis_.kept().first());
    if (FindDifferences(later, first).empty()) return false;
    *diagnosis_.mutable_suspect()->mutable_sighting() = later;
    *diagnosis_.mutable_peer()->mutable_sighting() = first;
    *explanation_.mutable_peer() = explanation_.suspect();
    return true;
  }

  // Returns whether the captured mismatch had enough for a ruling.
  bool RuleOnKept() {
    if (!diagnosis_.kept().has_record() || !TakeKept()) return false;
    *diagnosis_.mutable_suspect()->mutable_record() = diagnosis_.kept().record();
    *diagnosis_.mutable_peer()->mutable_record() = diagnosis_.kept().record();
    RecomputeAndRule(spec_, diagnosis_);
    return true;
  }

  std::vector<ProbeRequest> EndUnseen() {
    return End(v1::EXPLANATION_STATE_DID_NOT_RECUR, sentences::DidNotRecur(explanation_.tries()));
  }

  std::vector<ProbeRequest> End(v1::ExplanationState state, const std::string& summary) {
    if (RuleOnKept()) return Close();
    explanation_.set_state(state);
    explanation_.set_summary(summary);
    if (TakeKept()) {
      DescribeDifferences(spec_, diagnosis_);
      *explanation_.mutable_summary() += sentences::kFromCapturedMismatch;
    }
    return Close();
  }

  // Only the suspect's record is needed from here on, for the bundle.
  std::vector<ProbeRequest> Close() {
    diagnosis_.clear_kept();
    diagnosis_.mutable_suspect()->clear_sighting();
    diagnosis_.mutable_peer()->clear_sighting();
    diagnosis_.mutable_peer()->clear_record();
    if (!explanation_.has_bundle()) diagnosis_.mutable_suspect()->clear_record();
    return {};
  }

  const v1::Case& spec_;
  internal::Diagnosis& diagnosis_;
  v1::Explanation& explanation_;
};

}  // namespace

std::vector<ProbeRequest> BeginDiagnosis(const v1::Case& spec, internal::Diagnosis& diagnosis,
                                         const std::optional<v1::Kept>& kept, bool can_probe,
                                         bool prefers_peer) {
  return Steps(spec, diagnosis).Begin(kept, can_probe, prefers_peer);
}

std::vector<ProbeRequest> ContinueDiagnosis(const v1::Case& spec, internal::Diagnosis& diagnosis,
                                            const ProbeRequest& request,
                                            const v1::Outcome& outcome) {
  std::vector<ProbeRequest> requests = Steps(spec, diagnosis).Continue(request, outcome);
  for (ProbeRequest& it : requests) {
    if (!diagnosis.opened().empty()) it.probe.set_focus(*diagnosis.opened().rbegin());
  }
  return requests;
}

}  // namespace reprofarm
