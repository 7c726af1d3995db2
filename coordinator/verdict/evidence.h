// All that a verdict may depend on. Fire drills are not marked here, so it cannot see them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "proto/report.pb.h"
#include "proto/suite.pb.h"

namespace reprofarm {

// A task is given up once it has failed this often, or its worker was killed from outside this
// often.
inline constexpr int kMaxFailures = 3;
inline constexpr int kMaxInterruptions = 8;

// An output digest, or kNonFiniteAnswer. Logits that are not finite differ from finite ones, but
// are never a witness for a pass.
using Answer = std::string;

// One result of one task.
struct Attempt {
  int variation = 0;
  int64_t environment = 0;  // An id that equal environments share.
  v1::Outcome outcome;      // It lacks the transcript and any captured mismatch.
  bool is_rerun = false;    // A rerun confirms a finding, and is no coverage.
};

// One device's part in one case.
struct CaseWork {
  bool assigned = false;   // False for a case above its cost cap, or for a unit that it lacks.
  bool withdrawn = false;  // Its --once agent left, or it left service, before it was done.
  std::vector<Attempt> attempts;
  bool has_kept = false;  // Its worker captured two outputs that differed.
  // What the first variation took in earlier runs, under the same limits.
  std::optional<double> past_microseconds;
  // Under `within`, the earlier run that some of the attempts are from; else 0.
  int64_t carried_from = 0;
  // Whether that run had another fresh seed, so that its results stand in without their digests.
  bool is_carried_without_answers = false;
};

// A device of the roster.
struct RosterDevice {
  std::string name;
  std::string architecture;
  bool connected = false;
  std::vector<CaseWork> cases;  // One for each case, in the suite's order.
  int64_t device = 0;           // Its row in the store.
  std::string card;             // Its card's id, which MIG slices share. If empty, see Card().
  v1::DeviceState state = v1::DEVICE_STATE_IN_SERVICE;
  std::string paused;             // Why its agent holds a task back.
  std::string id;                 // The id that its agent gives. If empty, see Id().
  bool has_task_in_hand = false;  // It was given a task of the suite, and has not finished that.
  google::protobuf::Map<std::string, std::string> settings;  // Of its environment.

  const std::string& Card() const { return card.empty() ? name : card; }
  const std::string& Id() const { return id.empty() ? name : id; }
  bool IsQuarantined() const { return state == v1::DEVICE_STATE_QUARANTINED; }
};

// The result so far of diagnosing one mismatch.
struct DiagnosisOutcome {
  int64_t id = 0;
  int case_index = 0;
  v1::Explanation explanation;
};

// What the coordinator's own recomputation has shown about one case, in any run.
struct Proofs {
  std::set<Answer> refuted;
  Digest upheld;  // The newest answer that was right where it was checked, and is not refuted.
};

struct Evidence {
  int64_t run = 0;
  v1::Suite suite;
  std::vector<Digest> known_answers;  // One for each case; empty where there is none.
  // The baselines, by case and group name. The name is empty where all results must agree.
  std::map<std::pair<int, std::string>, Digest> baselines;
  std::map<int, Proofs> proofs;  // The key is the case's index.
  std::vector<RosterDevice> witnesses;
  std::map<int64_t, v1::Environment> environments;  // Those of the attempts and the suspects.
  std::vector<DiagnosisOutcome> diagnoses;          // The oldest first.
  std::vector<std::string> untested;                // As in SubmitRunRequest.
  v1::RunState state = v1::RUN_STATE_FINISHED;
  // The findings that are open, or whose ids this run gave, the oldest first.
  std::vector<v1::Finding> known_findings;
  google::protobuf::Timestamp now;
  google::protobuf::Timestamp submitted;
  // This run's findings, as they last entered the list of findings.
  std::vector<v1::Finding> announced;
  // Whether the run has a report already, and is judged again for a late result or a new proof.
  bool has_report = false;
  bool names_its_devices = false;  // Whether it was submitted with --only.
  bool shares_processor = false;   // As in SubmitRunRequest.
  std::vector<v1::Gap> left_out;   // The devices that were left off the roster at submission.
  // Transcripts are large, so they are read only where they are needed. The store must outlive
  // this.
  std::function<std::optional<v1::Transcript>(const Digest&)> find_transcript;
};

}  // namespace reprofarm
