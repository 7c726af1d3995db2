// Results that the coordinator has not yet committed, in one private file for each lease.
//
// A file is the line "reprofarm spool 1", the SHA-256 of the rest, and a serialised v1.Result.
#pragma once

#include <map>
#include <string>

#include "base/system/files.h"
#include "proto/task.pb.h"

namespace reprofarm {

class Spool {
 public:
  // Reads what an earlier agent left. A damaged file is renamed *.damaged and never sent.
  explicit Spool(Path folder);

  const std::map<std::string, v1::Result>& results() const { return results_; }

  // Replaces any result of the same lease, and is on the disk when it returns. If the disk is full,
  // the result is kept in memory alone.
  void Add(const v1::Result& result);
  void Remove(const v1::Lease& lease);
  // Stops sending a result that the coordinator refused, and keeps its file as *.refused.
  void SetAside(const v1::Lease& lease);

 private:
  Path folder_;
  std::map<std::string, v1::Result> results_;  // By file name.
};

}  // namespace reprofarm
