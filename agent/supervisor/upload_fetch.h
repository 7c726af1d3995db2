// Brings the uploaded file that a task names to the node, chunk by chunk. The agents of a node
// share the folder. The worker checks the file's hash, and says so if it is missing.
#pragma once

#include <optional>
#include <string>

#include "base/system/files.h"
#include "proto/agent.pb.h"

namespace reprofarm {

class UploadFetch {
 public:
  // `agent` keeps the partial files of several agents apart.
  UploadFetch(const Path& folder, const std::string& agent, const v1::Task& task);

  // Whether the file is there, is not needed, or cannot be had.
  bool IsOver() const { return !partial_; }
  // Returns the request for the next chunk, or nothing if an answer is pending or the fetch is
  // over.
  std::optional<v1::Fetch> NextRequest();
  void Receive(const v1::Chunk& chunk);

 private:
  v1::Lease lease_;
  std::string hash_;
  Path target_;
  std::optional<GrowingFile> partial_;
  bool is_awaiting_ = false;
};

}  // namespace reprofarm
