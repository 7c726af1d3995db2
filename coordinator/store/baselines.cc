#include "coordinator/store/store.h"

namespace reprofarm {

void Store::AddApproval(v1::Approval& approval) {
  approval.set_id(database_.Integer("SELECT coalesce(max(id), 0) + 1 FROM approvals").value_or(0));
  database_.Execute(
      "INSERT INTO approvals (id, after_run, approval) SELECT ?, max(id), ? FROM runs",
      {approval.id(), Blob{approval.SerializeAsString()}});
}

void Store::AddBaseline(int64_t approval, const Digest& case_id, const std::string& group,
                        const Digest& digest) {
  database_.Execute(
      "INSERT OR REPLACE INTO baselines (case_id, group_name, approval, digest) VALUES (?, ?, ?, "
      "?)",
      {Blob{case_id}, group, approval, Blob{digest}});
}

void Store::UndoApproval(const v1::Approval& approval) {
  database_.Execute(
      "UPDATE approvals SET undone_after_run = (SELECT max(id) FROM runs), approval = ? WHERE id = "
      "?",
      {Blob{approval.SerializeAsString()}, approval.id()});
}

v1::ApprovalList Store::Approvals() {
  v1::ApprovalList list;
  database_.ForEachRow("SELECT approval FROM approvals ORDER BY id DESC", {},
                       [&](Row row) { *list.add_approvals() = row.Parse<v1::Approval>(0); });
  return list;
}

}  // namespace reprofarm
