#include "coordinator/server/reader.h"

#include <algorithm>

#include "base/error.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/history/reports.h"
#include "coordinator/verdict/run_comparison.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// A run with more tasks takes too long to judge for each question.
constexpr int64_t kMostTasksJudgedAtOnce = 5000;
constexpr Duration kOldestDraft = 1min;

bool IsReady(const std::shared_future<v1::Report>& report) {
  return report.valid() && report.wait_for(0s) == std::future_status::ready;
}

}  // namespace

void FarmReader::Authorize(const std::string& token, v1::Role role) {
  Read([&](Store& store) { reprofarm::Authorize(store, token, role); });
}

v1::DeviceList FarmReader::Devices(const v1::ListDevicesRequest& request) {
  return Ask([&](Store& store) { return ListDevices(store, request, WallClock()); });
}

v1::RunList FarmReader::Runs(const v1::ListRunsRequest& request) {
  constexpr int kDefaultLimit = 50;
  constexpr int kHighestLimit = 10'000;
  const RunRange range{
      .before = request.before() > 0 ? request.before() : INT64_MAX,
      .limit = request.limit() > 0 ? std::min(request.limit(), kHighestLimit) : kDefaultLimit};
  v1::RunList list;
  Read([&](Store& store) {
    for (v1::Run& run : store.runs().Runs(request.suite(), range))
      *list.add_runs() = std::move(run);
  });
  return list;
}

v1::Run FarmReader::Run(int64_t run) {
  return Ask([&](Store& store) { return store.runs().DescribeRun(run); });
}

v1::Report FarmReader::Report(int64_t run) {
  const v1::Run described = Run(run);
  if (described.state() != v1::RUN_STATE_RUNNING || described.tasks() <= kMostTasksJudgedAtOnce) {
    return CurrentReport(run);
  }
  v1::Report report = DraftOf(described).get();
  if (report.run().state() == v1::RUN_STATE_RUNNING) *report.mutable_run() = described;
  return report;
}

v1::Report FarmReader::ReportToSend(int64_t run) {
  std::optional<v1::Report> saved = Ask([&](Store& store) {
    std::optional<v1::Report> report = store.runs().SavedReportToSend(run);
    if (report) *report->mutable_run() = store.runs().DescribeRun(run);
    return report;
  });
  return saved ? std::move(*saved) : Report(run);
}

v1::Report FarmReader::CurrentReport(int64_t run) {
  return Ask([&](Store& store) {
    const v1::Run described = store.runs().DescribeRun(run);
    std::optional<v1::Report> report = store.runs().SavedReport(run);
    if (!report) report = BuildReport(store, GatherEvidence(store, run, WallClock())).report;
    *report->mutable_run() = described;
    return std::move(*report);
  });
}

// The pause between drafts is about five times what one takes.
std::shared_future<v1::Report> FarmReader::DraftOf(const v1::Run& run) {
  const std::scoped_lock lock(drafts_mutex_);
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(drafts_, [&](const auto& entry) {
    const Draft& it = entry.second;
    return now - it.begun > kOldestDraft && IsReady(it.next.valid() ? it.next : it.report);
  });
  Draft& draft = drafts_[run.id()];
  if (IsReady(draft.next)) draft.report = std::exchange(draft.next, {});
  const bool is_stale = IsReady(draft.report) && now - draft.begun > Duration(run.tasks() / 20);
  if (!draft.report.valid() || (is_stale && !draft.next.valid())) {
    draft.begun = now;
    (is_stale ? draft.next : draft.report) =
        std::async(std::launch::async, &FarmReader::CurrentReport, this, run.id());
  }
  return draft.report;
}

v1::Comparison FarmReader::Compare(const v1::CompareRequest& request) {
  return Ask([&](Store& store) {
    const auto load = [&](int64_t run) {
      return ComparedRun{store.evidence().LoadEvidence(run, WallClock()),
                         store.runs().DescribeRun(run).verdict()};
    };
    const ComparedRun first = load(request.first_run());
    return reprofarm::Compare(first, load(request.second_run()));
  });
}

// There are as many connections as threads have asked at once.
void FarmReader::Read(const std::function<void(Store&)>& work) {
  const auto give_back = [this](Store* store) {
    const std::scoped_lock lock(idle_mutex_);
    idle_.emplace_back(store);
  };
  std::unique_ptr<Store, decltype(give_back)> store(nullptr, give_back);
  if (const std::scoped_lock lock(idle_mutex_); !idle_.empty()) {
    store.reset(idle_.back().release());
    idle_.pop_back();
  }
  if (store == nullptr) store.reset(new Store(database_, Database::Mode::kReader));
  store->Transact([&] { work(*store); });
}

}  // namespace reprofarm
