// Approvals, and the baselines that they set.
#pragma once

#include "coordinator/store/database.h"
#include "proto/farm.pb.h"

namespace reprofarm {

class BaselineStore {
 public:
  explicit BaselineStore(Database& database) : database_(database) {}

  // Stores the approval, and sets its id.
  void AddApproval(v1::Approval& approval);
  void AddBaseline(int64_t approval, const v1::Baseline& baseline);
  // The baselines that hold for the next run, less any that have been refuted.
  v1::BaselineList Baselines();
  void UndoApproval(const v1::Approval& approval);
  v1::ApprovalList Approvals();

 private:
  Database& database_;
};

}  // namespace reprofarm
