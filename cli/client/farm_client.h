// Calls to a coordinator. Each has a deadline, and throws the coordinator's Error, or
// ErrorKind::kUnavailable if it is out of reach.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/net/address.h"
#include "cli/flags/command.h"
#include "proto/agent.pb.h"
#include "proto/comparison.pb.h"
#include "proto/farm.pb.h"
#include "proto/rpc/credentials.h"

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
  // With a submission key, these find only the run that was submitted with it.
  v1::Run CancelRun(int64_t run, const std::string& submission_key = "");
  v1::Run GetRun(int64_t run, const std::string& submission_key = "");
  v1::Report GetReport(int64_t run, const std::string& submission_key = "");
  v1::RunList ListRuns(int64_t limit);
  v1::DeviceList ListDevices(const v1::ListDevicesRequest& request = {});
  v1::ApprovalList ListApprovals();
  v1::UploadState Upload(const v1::Chunk& chunk);
  v1::Device ChangeDevice(const v1::DeviceChange& change);
  v1::DeviceLog GetDeviceLog(const v1::DeviceRequest& request);
  v1::Comparison CompareRuns(const v1::CompareRequest& request);
  v1::Approval ApproveRun(const v1::ApprovalRequest& request);
  v1::Approval UndoApproval(const v1::ApprovalRequest& request);
  v1::FindingList ListFindings(const v1::ListFindingsRequest& request);
  v1::Finding GetFinding(const v1::FindingRequest& request);
  v1::Bundle GetBundle(const v1::FindingRequest& request);
  v1::Finding WaiveFinding(const v1::FindingRequest& request);
  v1::Finding CloseFinding(const v1::FindingRequest& request);
  v1::Approval ImportBaselines(const v1::ImportBaselinesRequest& request);
  v1::IssuedToken IssueToken(const v1::TokenRequest& request);
  v1::Token RevokeToken(const v1::TokenRequest& request);
  v1::TokenList ListTokens();
  v1::BaselineList ExportBaselines();
  // Streams a backup to `receive`. Unlike the other calls, it has no deadline.
  void Backup(const std::function<void(const v1::BackupPart&)>& receive);

  const Credentials& credentials() const;

 private:
  class Caller;
  std::unique_ptr<Caller> caller_;
};

}  // namespace reprofarm
