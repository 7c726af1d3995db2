// Calls to a coordinator. Each has a deadline, and throws the coordinator's Error, or
// ErrorKind::kUnavailable if it is out of reach.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "proto/credentials.h"
#include "proto/farm.pb.h"

namespace reprofarm {

// --credentials and --coordinator, for the commands that connect.
class ConnectionFlags {
 public:
  void Declare(Flags& flags);
  Credentials Read() const;

 private:
  std::string file_;
  std::optional<Address> coordinator_;
};

class FarmClient {
 public:
  explicit FarmClient(Credentials credentials);
  FarmClient(const FarmClient&) = delete;
  FarmClient& operator=(const FarmClient&) = delete;
  ~FarmClient();

  v1::Run SubmitRun(const v1::SubmitRunRequest& request);
  v1::Run CancelRun(int64_t run);
  v1::Run GetRun(int64_t run);
  v1::Report GetReport(int64_t run);
  v1::RunList ListRuns(int64_t limit);
  v1::DeviceList ListDevices();

 private:
  class Caller;
  std::unique_ptr<Caller> caller_;
};

}  // namespace reprofarm
