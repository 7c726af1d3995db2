#include "coordinator/reader.h"

#include <algorithm>

#include "base/error.h"
#include "coordinator/reports.h"
#include "coordinator/verdict/comparison.h"

namespace reprofarm {

void FarmReader::Authorize(const std::string& token, Role role) {
  Role held = Role::kNone;
  Read([&] { held = store_.RoleOf(token); });
  if (held == role || (held == Role::kOperator && role == Role::kViewer)) return;
  throw Error(ErrorKind::kDenied,
              held == Role::kNone ? "the token is unknown" : "the token has the wrong role",
              "; use ", RoleName(role), ".credentials from the coordinator's data folder");
}

v1::DeviceList FarmReader::Devices(const v1::ListDevicesRequest& request) {
  return Ask([&](Store& store) { return ListDevices(store, request, WallClock()); });
}

v1::RunList FarmReader::Runs(const v1::ListRunsRequest& request) {
  constexpr int kDefaultLimit = 50;
  constexpr int kHighestLimit = 10'000;
  const int limit = request.limit() > 0 ? std::min(request.limit(), kHighestLimit) : kDefaultLimit;
  v1::RunList list;
  Read([&] {
    for (const v1::Run& run : store_.NewestRuns(limit)) *list.add_runs() = run;
  });
  return list;
}

v1::Run FarmReader::Run(int64_t run) {
  v1::Run described;
  Read([&] { described = store_.DescribeRun(run); });
  return described;
}

v1::Report FarmReader::Report(int64_t run) {
  v1::Report report;
  Read([&] {
    const v1::Run described = store_.DescribeRun(run);
    std::optional<v1::Report> saved = store_.SavedReport(run);
    report = saved ? std::move(*saved) : BuildReport(store_, run, WallClock()).report;
    *report.mutable_run() = described;
  });
  return report;
}

v1::Comparison FarmReader::Compare(const v1::CompareRequest& request) {
  return Ask([&](Store& store) {
    const Evidence first = store.LoadEvidence(request.first_run(), WallClock());
    return reprofarm::Compare(first, store.LoadEvidence(request.second_run(), WallClock()));
  });
}

void FarmReader::Read(const std::function<void()>& work) {
  const std::scoped_lock lock(mutex_);
  store_.Transact(work);
}

}  // namespace reprofarm
