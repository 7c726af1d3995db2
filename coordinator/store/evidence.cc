#include <map>

#include "coordinator/store/store.h"

namespace reprofarm {

std::vector<StoredDevice> Store::Roster(int64_t run) {
  std::vector<StoredDevice> roster;
  database_.ForEachRow(
      "SELECT id, roster.hello, connected, last_seen,"
      " (SELECT environments.environment FROM tasks JOIN results ON task = tasks.id"
      "  JOIN environments ON environments.id = results.environment"
      "  WHERE tasks.run = roster.run AND tasks.device = roster.device"
      "  ORDER BY case_index DESC, variation_index DESC, attempt DESC LIMIT 1)"
      " FROM roster JOIN devices ON id = device WHERE run = ? ORDER BY name",
      {run}, [&](Row row) {
        StoredDevice& device = roster.emplace_back(ReadDevice(row));
        if (!row.IsNull(4)) *device.hello.mutable_environment() = row.Parse<v1::Environment>(4);
      });
  return roster;
}

Evidence Store::LoadEvidence(int64_t run) {
  const v1::SubmitRunRequest request = LoadRun(run).request;
  Evidence evidence{.run = run,
                    .suite = request.suite(),
                    .untested = {request.untested().begin(), request.untested().end()},
                    .state = DescribeRun(run).state()};
  database_.ForEachRow("SELECT known_answer FROM run_cases WHERE run = ? ORDER BY case_index",
                       {run}, [&](Row row) { evidence.known_answers.push_back(row.Bytes(0)); });

  std::map<int64_t, size_t> witness_of_device;
  for (const StoredDevice& device : Roster(run)) {
    witness_of_device[device.id] = evidence.witnesses.size();
    evidence.witnesses.push_back({.name = device.hello.name(),
                                  .architecture = device.hello.environment().architecture(),
                                  .connected = device.connected,
                                  .cases = std::vector<CaseWork>(request.suite().cases_size())});
  }

  database_.ForEachRow(
      "SELECT device, case_index, variation_index, state = 3, environment, outcome"
      " FROM tasks LEFT JOIN results ON task = id WHERE run = ?",
      {run}, [&](Row row) {
        CaseWork& work =
            evidence.witnesses[witness_of_device.at(row.Integer(0))].cases.at(row.Integer(1));
        work.assigned = true;
        work.withdrawn = work.withdrawn || row.Integer(3) != 0;
        if (row.IsNull(5)) return;
        work.attempts.push_back({.variation = static_cast<int>(row.Integer(2)),
                                 .environment = row.Integer(4),
                                 .outcome = row.Parse<v1::Outcome>(5)});
        evidence.environments.try_emplace(row.Integer(4));
      });
  for (auto& entry : evidence.environments) {
    database_.ForEachRow("SELECT environment FROM environments WHERE id = ?", {entry.first},
                         [&](Row row) { entry.second = row.Parse<v1::Environment>(0); });
  }
  return evidence;
}

std::optional<v1::Transcript> Store::FindTranscript(const Digest& digest) {
  std::optional<v1::Transcript> transcript;
  database_.ForEachRow("SELECT transcript FROM transcripts WHERE digest = ?", {Blob{digest}},
                       [&](Row row) { transcript = row.Parse<v1::Transcript>(0); });
  return transcript;
}

}  // namespace reprofarm
