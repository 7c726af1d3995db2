// Runs the probes of probe.proto on a TracedWorkload.
#include <algorithm>
#include <map>

#include "agent/workloads/workload.h"
#include "proto/pieces.h"
#include "replay/recorder.h"

namespace reprofarm {
namespace {

constexpr int kMaxTries = 8;

class Prober {
 public:
  Prober(Backend& backend, TracedWorkload& workload, Drill& drill)
      : backend_(backend), workload_(workload), drill_(drill), chunker_(workload.chunker()) {}

  v1::ProbeResult Trace(const v1::Probe::TraceFrom& from) && {
    v1::Trace& trace = *result_.mutable_trace();
    trace.set_first_key(std::max(from.key(), chunker_.FirstKeyOf(from.sequence())));
    Try({.after = ForEachPiece([&](const TracePoint&, const PieceView& view, uint64_t fingerprint) {
           const int64_t index = view.key - trace.first_key();
           if (index >= kMaxTraceKeys) trace.set_is_cut_off(true);
           if (index < 0 || index >= kMaxTraceKeys) return;
           auto& fingerprints = *trace.mutable_fingerprints();
           if (index >= fingerprints.size()) fingerprints.Resize(static_cast<int>(index) + 1, 0);
           fingerprints[static_cast<int>(index)] = fingerprint;
         })});
    return std::move(result_);
  }

  v1::ProbeResult Hunt(const v1::Probe::Hunt& hunt) && {
    const v1::Trace& trace = hunt.trace();
    const auto differs = [&](int64_t key, uint64_t fingerprint) {
      const int64_t index = key - trace.first_key();
      if (index < 0 || index >= trace.fingerprints_size()) return false;
      const uint64_t expected = trace.fingerprints(static_cast<int>(index));
      return expected != 0 && expected != fingerprint;
    };
    do {
      Try({.after = CollectFromOneOperation(differs)});
    } while (result_.sighting().digest() == hunt.digest() && result_.tries() < kMaxTries);
    return std::move(result_);
  }

  // This variation may spread the wanted pieces over more passes than the peer's did.
  v1::ProbeResult Read(const v1::Probe::Read& read) && {
    std::map<int64_t, uint64_t> others;
    for (const v1::Piece& piece : read.pieces()) others[piece.key()] = piece.fingerprint();
    const auto is_same = [&] {
      const auto& pieces = result_.sighting().pieces();
      return !pieces.empty() && pieces[0].fingerprint() == others[pieces[0].key()];
    };
    do {
      std::map<int64_t, uint64_t> wanted = others;
      Try({.after = ForEachPiece(
               [&](const TracePoint& point, const PieceView& view, uint64_t fingerprint) {
                 if (wanted.erase(view.key) > 0) Collect(point, view, fingerprint);
               })});
    } while (is_same() && result_.tries() < kMaxTries);
    return std::move(result_);
  }

  v1::ProbeResult Record(const v1::Probe::Record& record, const std::string& arithmetic) && {
    bool has_met = false;
    Try({.before = [&](const TracePoint& point) {
      if (has_met) return;
      const std::vector<int64_t> elements = Locate(record, chunker_.Cut(point));
      has_met = !elements.empty();
      if (auto made = RecordOperation(backend_, point.operands, arithmetic, elements)) {
        *result_.mutable_record() = std::move(*made);
      }
    }});
    return std::move(result_);
  }

 private:
  using Visit = std::function<void(const TracePoint&, const PieceView&, uint64_t fingerprint)>;

  void Try(const Tracer& tracer) {
    result_.clear_sighting();
    result_.set_tries(result_.tries() + 1);
    result_.mutable_sighting()->MergeFrom(workload_.Observe(drill_, tracer));
  }

  TraceHook ForEachPiece(Visit visit) {
    return [this, visit = std::move(visit)](const TracePoint& point) {
      const std::vector<PieceView> views = chunker_.Cut(point);
      const std::vector<uint64_t> fingerprints = OutputChunker::Fingerprints(backend_, point);
      for (size_t i = 0; i < views.size(); ++i) visit(point, views[i], fingerprints[i]);
    };
  }

  // Collects the wanted pieces of the first operation that has any; in a model, of one sequence
  // only.
  TraceHook CollectFromOneOperation(const std::function<bool(int64_t, uint64_t)>& is_wanted) {
    const TraceHook collect = ForEachPiece(
        [=, this](const TracePoint& point, const PieceView& view, uint64_t fingerprint) {
          const auto& pieces = result_.sighting().pieces();
          if (!pieces.empty() && pieces[0].sequence() != view.token.sequence) return;
          if (is_wanted(view.key, fingerprint)) Collect(point, view, fingerprint);
        });
    return [=, this](const TracePoint& point) {
      if (result_.sighting().pieces().empty()) collect(point);
    };
  }

  void Collect(const TracePoint& point, const PieceView& view, uint64_t fingerprint) {
    AddPiece(*result_.mutable_sighting(), point, view, fingerprint,
             [&] { return ReadPiece(backend_, point, view); });
  }

  v1::ProbeResult result_;
  Backend& backend_;
  TracedWorkload& workload_;
  Drill& drill_;
  OutputChunker chunker_;
};

}  // namespace

v1::ProbeResult TracedWorkload::Probe(Backend& backend, const v1::Task& task, Drill& drill) {
  const v1::Probe& probe = task.probe();
  Prober prober(backend, *this, drill);
  if (probe.has_trace()) return std::move(prober).Trace(probe.trace());
  if (probe.has_hunt()) return std::move(prober).Hunt(probe.hunt());
  if (probe.has_read()) return std::move(prober).Read(probe.read());
  if (probe.has_record()) return std::move(prober).Record(probe.record(), task.spec().arithmetic());
  throw BadInput("this release does not know that kind of probe");
}

}  // namespace reprofarm
