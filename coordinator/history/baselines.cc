#include "coordinator/history/baselines.h"

#include <algorithm>

#include "base/format/printable.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/history/notes.h"
#include "coordinator/history/reports.h"
#include "coordinator/verdict/groups.h"

namespace reprofarm {
namespace {

// The case's approvable digests by group name, which is empty if the case has no groups.
std::map<std::string, Digest> ApprovableIn(const v1::CaseReport& case_report) {
  std::map<std::string, Digest> digests = {{"", case_report.approvable()}};
  for (const v1::Group& group : case_report.groups()) {
    digests[GroupName(group.platform(), group.variation())] = group.approvable();
  }
  std::erase_if(digests, [](const auto& entry) { return entry.second.empty(); });
  return digests;
}

void CloseRegressions(Store& store, const v1::Approval& approval, Time now) {
  for (const v1::Finding& finding : store.findings().Findings(approval.run())) {
    const bool is_of_baselines =
        finding.kind() == v1::FINDING_KIND_REGRESSION && finding.devices().empty();
    const auto is_approved = [&](const std::string& name) {
      return std::ranges::count(approval.cases(), name) > 0;
    };
    if (!is_of_baselines || finding.has_closed() || finding.last_run() != approval.run() ||
        !std::ranges::all_of(finding.cases(), is_approved)) {
      continue;
    }
    v1::FindingRequest request;
    request.set_finding(finding.id());
    request.mutable_note()->set_by(approval.note().by());
    request.mutable_note()->set_reason(
        Cat("approval ", approval.id(), " made its digests the baseline"));
    CloseFinding(store, request, now);
  }
}

}  // namespace

v1::Approval ApproveRun(Store& store, const v1::ApprovalRequest& request, Time now) {
  v1::Approval approval;
  approval.set_run(store.runs().DescribeRun(request.run()).id());
  *approval.mutable_note() = CheckedNote(request.note(), now);
  if (!store.runs().HasReport(approval.run()))
    throw BadInput("run ", approval.run(), " is still running; approve it once it has ended");
  // Its digests may have been refuted since, and its witnesses proved faulty.
  const v1::Report report = Judge(GatherEvidence(store, approval.run(), now)).report;
  for (const v1::CaseReport& case_report : report.cases()) {
    *(ApprovableIn(case_report).empty() ? approval.add_left_out() : approval.add_cases()) =
        case_report.name();
  }
  if (approval.cases().empty()) {
    throw BadInput(
        "no case of run ", approval.run(),
        " has a digest that two witnesses gave, with no open, proved fault against them");
  }
  store.baselines().AddApproval(approval);
  for (const v1::CaseReport& case_report : report.cases()) {
    for (const auto& [group, digest] : ApprovableIn(case_report)) {
      v1::Baseline baseline;
      baseline.set_case_id(case_report.id());
      baseline.set_case_(case_report.name());
      baseline.set_group(group);
      baseline.set_digest(digest);
      store.baselines().AddBaseline(approval.id(), baseline);
    }
  }
  CloseRegressions(store, approval, now);
  return approval;
}

v1::Approval ImportBaselines(Store& store, const v1::ImportBaselinesRequest& request, Time now) {
  v1::Approval approval;
  *approval.mutable_note() = CheckedNote(request.note(), now);
  if (request.baselines().empty()) throw BadInput("there is no baseline to import");
  std::map<Digest, std::map<std::string, Digest>> digests;
  for (const v1::Baseline& it : request.baselines()) {
    const std::string name = Printable(it.case_());
    if (it.case_id().size() != kDigestBytes || it.digest().size() != kDigestBytes) {
      throw BadInput("the baseline of \"", name,
                     "\" lacks a SHA-256 as its case's id or its digest");
    }
    if (store.findings().IsRefuted(it.case_id(), it.digest())) {
      throw BadInput("the baseline of \"", name,
                     "\" is a digest that this coordinator's recomputation has refuted");
    }
    if (!digests.contains(it.case_id())) approval.add_cases(name);
    if (digests[it.case_id()].try_emplace(it.group(), it.digest()).first->second != it.digest()) {
      throw BadInput('"', name, "\" has two baselines that differ");
    }
  }
  store.baselines().AddApproval(approval);
  for (const v1::Baseline& baseline : request.baselines())
    store.baselines().AddBaseline(approval.id(), baseline);
  return approval;
}

v1::Approval UndoApproval(Store& store, const v1::ApprovalRequest& request, Time now) {
  const v1::ApprovalList list = store.baselines().Approvals();
  const auto found = std::ranges::find(list.approvals(), request.approval(), &v1::Approval::id);
  if (found == list.approvals().end()) {
    throw Error(ErrorKind::kNotFound, "there is no approval ", request.approval(),
                "; `reprofarm baseline list` lists them");
  }
  if (found->has_undone()) throw BadInput("approval ", found->id(), " is undone already");
  v1::Approval approval = *found;
  *approval.mutable_undone() = CheckedNote(request.note(), now);
  store.baselines().UndoApproval(approval);
  return approval;
}

}  // namespace reprofarm
