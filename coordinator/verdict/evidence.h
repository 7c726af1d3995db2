// All that a verdict may depend on. Fire drills are not marked here, so it cannot see them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/crypto.h"
#include "proto/report.pb.h"
#include "proto/suite.pb.h"

namespace reprofarm {

// A task that has failed this often is given up.
inline constexpr int kMaxFailures = 3;

// One result.
struct Attempt {
  int variation = 0;
  int64_t environment = 0;  // Equal for equal environments.
  v1::Outcome outcome;      // Without its transcript.
};

// One device's part in one case.
struct CaseWork {
  bool assigned = false;   // False for a case above its cost cap, or for GPUs only.
  bool withdrawn = false;  // Its --once agent left before it was done.
  std::vector<Attempt> attempts;
};

// A device of the roster.
struct Witness {
  std::string name;
  std::string architecture;
  bool connected = false;
  std::vector<CaseWork> cases;  // As in the suite.
};

struct Evidence {
  int64_t run = 0;
  v1::Suite suite;
  std::vector<Digest> known_answers;  // As in the suite; empty where there is none.
  std::vector<Witness> witnesses;
  std::map<int64_t, v1::Environment> environments;  // Those of the attempts.
  std::vector<std::string> untested;                // From the submitter.
  v1::RunState state = v1::RUN_STATE_FINISHED;
};

}  // namespace reprofarm
