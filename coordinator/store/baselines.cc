#include "coordinator/store/baselines.h"

#include "coordinator/store/findings.h"

namespace reprofarm {

void BaselineStore::AddApproval(v1::Approval& approval) {
  approval.set_id(database_.Integer("SELECT coalesce(max(id), 0) + 1 FROM approvals").value_or(0));
  database_.Execute(
      "INSERT INTO approvals (id, run, after_run, approval)"
      " SELECT ?, nullif(?, 0), coalesce(max(id), 0), ? FROM runs",
      {approval.id(), approval.run(), Blob{approval.SerializeAsString()}});
}

void BaselineStore::AddBaseline(int64_t approval, const v1::Baseline& baseline) {
  database_.Execute(
      "INSERT OR REPLACE INTO baselines (case_id, group_name, approval, digest, case_name)"
      " VALUES (?, ?, ?, ?, ?)",
      {Blob{baseline.case_id()}, baseline.group(), approval, Blob{baseline.digest()},
       baseline.case_()});
}

// With max(id) in a query, SQLite takes the other columns from the row that has the maximum.
v1::BaselineList BaselineStore::Baselines() {
  v1::BaselineList list;
  database_.ForEachRow(
      "SELECT case_id, case_name, group_name, digest, max(id) FROM baselines"
      " JOIN approvals ON id = baselines.approval WHERE undone_after_run IS NULL"
      " GROUP BY case_id, group_name ORDER BY case_name, case_id, group_name",
      {}, [&](Row row) {
        if (FindingStore(database_).IsRefuted(row.Bytes(0), row.Bytes(3))) return;
        v1::Baseline& baseline = *list.add_baselines();
        baseline.set_case_id(row.Bytes(0));
        baseline.set_case_(row.Bytes(1));
        baseline.set_group(row.Bytes(2));
        baseline.set_digest(row.Bytes(3));
      });
  return list;
}

void BaselineStore::UndoApproval(const v1::Approval& approval) {
  database_.Execute(
      "UPDATE approvals SET undone_after_run = (SELECT coalesce(max(id), 0) FROM runs),"
      " approval = ? WHERE id = ?",
      {Blob{approval.SerializeAsString()}, approval.id()});
}

v1::ApprovalList BaselineStore::Approvals() {
  v1::ApprovalList list;
  database_.ForEachRow("SELECT approval FROM approvals ORDER BY id DESC", {},
                       [&](Row row) { *list.add_approvals() = row.Parse<v1::Approval>(0); });
  return list;
}

}  // namespace reprofarm
