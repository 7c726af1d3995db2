#include "cli/client/farm_client.h"

#include <cstdlib>
#include <utility>

#include "proto/rpc/channel.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {
namespace {

using Stub = v1::FarmService::Stub;

constexpr const char* kCredentialsVariable = "REPROFARM_CREDENTIALS";
constexpr std::chrono::seconds kCallLimit{20};

v1::RunRequest About(int64_t run, const std::string& submission_key) {
  v1::RunRequest request;
  request.set_run(run);
  request.set_submission_key(submission_key);
  return request;
}

}  // namespace

void ConnectionFlags::Declare(Flags& flags) {
  flags.Text("--credentials", "FILE",
             Cat("From the coordinator's data folder; or set ", kCredentialsVariable), file_);
  flags.HostAndPort("--coordinator", "In place of the address in the credentials", coordinator_);
}

Credentials ConnectionFlags::Read() const {
  const char* variable = std::getenv(kCredentialsVariable);
  const std::string file = file_.empty() && variable != nullptr ? variable : file_;
  if (file.empty()) {
    throw BadInput("--credentials is required, unless ", kCredentialsVariable,
                   " names the file; the coordinator writes it into its data folder");
  }
  Credentials credentials = Credentials::Read(file);
  if (coordinator_) credentials.address = coordinator_->Text();
  return credentials;
}

class FarmClient::Caller {
 public:
  explicit Caller(Credentials credentials) : credentials_(std::move(credentials)) {}

  template <typename Request, typename Response>
  Response Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kCallLimit);
    Response response;
    Check((Begin(context).*method)(&context, request, &response));
    return response;
  }

  Stub& Begin(grpc::ClientContext& context) {
    if (stub_ == nullptr) stub_ = v1::FarmService::NewStub(OpenChannel(credentials_));
    Authorize(context, credentials_.token);
    return *stub_;
  }

  void Check(const grpc::Status& status) {
    if (status.ok()) return;
    stub_.reset();
    throw ToError(status, credentials_.address);
  }

  const Credentials& credentials() const { return credentials_; }

 private:
  Credentials credentials_;
  std::unique_ptr<Stub> stub_;
};

FarmClient::FarmClient(Credentials credentials)
    : caller_(std::make_unique<Caller>(std::move(credentials))) {}

FarmClient::~FarmClient() = default;

v1::Run FarmClient::SubmitRun(const v1::SubmitRunRequest& request) {
  return caller_->Call(&Stub::SubmitRun, request);
}

v1::Run FarmClient::CancelRun(int64_t run, const std::string& submission_key) {
  return caller_->Call(&Stub::CancelRun, About(run, submission_key));
}

v1::Run FarmClient::GetRun(int64_t run, const std::string& submission_key) {
  return caller_->Call(&Stub::GetRun, About(run, submission_key));
}

v1::Report FarmClient::GetReport(int64_t run, const std::string& submission_key) {
  return caller_->Call(&Stub::GetReport, About(run, submission_key));
}

v1::RunList FarmClient::ListRuns(int64_t limit) {
  v1::ListRunsRequest request;
  request.set_limit(static_cast<int32_t>(limit));
  return caller_->Call(&Stub::ListRuns, request);
}

v1::DeviceList FarmClient::ListDevices(const v1::ListDevicesRequest& request) {
  return caller_->Call(&Stub::ListDevices, request);
}

v1::ApprovalList FarmClient::ListApprovals() {
  return caller_->Call(&Stub::ListApprovals, v1::ListApprovalsRequest());
}

v1::UploadState FarmClient::Upload(const v1::Chunk& chunk) {
  return caller_->Call(&Stub::Upload, chunk);
}

v1::Device FarmClient::ChangeDevice(const v1::DeviceChange& change) {
  return caller_->Call(&Stub::ChangeDevice, change);
}

v1::DeviceLog FarmClient::GetDeviceLog(const v1::DeviceRequest& request) {
  return caller_->Call(&Stub::GetDeviceLog, request);
}

v1::Comparison FarmClient::CompareRuns(const v1::CompareRequest& request) {
  return caller_->Call(&Stub::CompareRuns, request);
}

v1::Approval FarmClient::ApproveRun(const v1::ApprovalRequest& request) {
  return caller_->Call(&Stub::ApproveRun, request);
}

v1::Approval FarmClient::UndoApproval(const v1::ApprovalRequest& request) {
  return caller_->Call(&Stub::UndoApproval, request);
}

v1::FindingList FarmClient::ListFindings(const v1::ListFindingsRequest& request) {
  return caller_->Call(&Stub::ListFindings, request);
}

v1::Finding FarmClient::GetFinding(const v1::FindingRequest& request) {
  return caller_->Call(&Stub::GetFinding, request);
}

v1::Bundle FarmClient::GetBundle(const v1::FindingRequest& request) {
  return caller_->Call(&Stub::GetBundle, request);
}

v1::Finding FarmClient::WaiveFinding(const v1::FindingRequest& request) {
  return caller_->Call(&Stub::WaiveFinding, request);
}

v1::Finding FarmClient::CloseFinding(const v1::FindingRequest& request) {
  return caller_->Call(&Stub::CloseFinding, request);
}

v1::Approval FarmClient::ImportBaselines(const v1::ImportBaselinesRequest& request) {
  return caller_->Call(&Stub::ImportBaselines, request);
}

v1::IssuedToken FarmClient::IssueToken(const v1::TokenRequest& request) {
  return caller_->Call(&Stub::IssueToken, request);
}

v1::Token FarmClient::RevokeToken(const v1::TokenRequest& request) {
  return caller_->Call(&Stub::RevokeToken, request);
}

v1::TokenList FarmClient::ListTokens() {
  return caller_->Call(&Stub::ListTokens, v1::ListTokensRequest());
}

v1::BaselineList FarmClient::ExportBaselines() {
  return caller_->Call(&Stub::ExportBaselines, v1::ExportBaselinesRequest());
}

void FarmClient::Backup(const std::function<void(const v1::BackupPart&)>& receive) {
  grpc::ClientContext context;
  const auto stream = caller_->Begin(context).Backup(&context, {});
  for (v1::BackupPart part; stream->Read(&part);) receive(part);
  caller_->Check(stream->Finish());
}

const Credentials& FarmClient::credentials() const { return caller_->credentials(); }

}  // namespace reprofarm
