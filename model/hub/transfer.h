// Gets answers and verified files from a hub over a network that fails now and then.
#pragma once

#include <cstdint>
#include <string>

#include "base/progress.h"
#include "base/system/files.h"
#include "model/hub/client.h"

namespace reprofarm {

// Retries calls that fail with ErrorKind::kUnavailable a few times, with growing pauses.
class Transfer {
 public:
  Transfer(HubClient client, Progress progress);

  int64_t downloaded_bytes() const { return downloaded_bytes_; }

  HubClient::Lookup Find(const std::string& file_name);
  // Continues `part`, and renames it to `blob` once it has the right hash. The caller keeps other
  // writers away from both.
  void Download(const HubFile& file, const Path& part, const Path& blob);

 private:
  class Part;

  void Complete(const HubFile& file, Part& part);
  void Receive(const HubFile& file, Part& part);
  // Sleeps before the next try, or throws if `error` should not be retried.
  void PauseAfter(const Error& error, int failures, const std::string& file_name) const;

  HubClient client_;
  Progress progress_;
  bool has_answered_ = false;
  int64_t downloaded_bytes_ = 0;
};

}  // namespace reprofarm
