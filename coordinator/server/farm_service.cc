#include "coordinator/auth/tokens.h"
#include "coordinator/history/baselines.h"
#include "coordinator/history/finding_requests.h"
#include "coordinator/scheduling/expectations.h"
#include "coordinator/scheduling/uploads.h"
#include "coordinator/server/commit_queue.h"
#include "coordinator/server/data_folder.h"
#include "coordinator/server/reader.h"
#include "coordinator/server/services.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {
namespace {

grpc::Status Serve(FarmReader& reader, const grpc::ServerContext& context, v1::Role role,
                   const std::function<void()>& work) {
  try {
    reader.Authorize(TokenOf(context), role);
    work();
    return grpc::Status::OK;
  } catch (const Error& error) {
    return ToStatus(error);
  } catch (const std::exception& error) {
    return ToStatus(Error(ErrorKind::kInternal, error.what()));
  }
}

int64_t ResolveRun(Store& store, const v1::RunRequest& request) {
  const std::string& key = request.submission_key();
  if (key.empty() || store.runs().FindSubmission(key) == request.run()) return request.run();
  throw Error(ErrorKind::kNotFound, "the coordinator no longer has the run that it numbered ",
              request.run(), "; was it restored from a backup?");
}

class FarmService final : public v1::FarmService::Service {
 public:
  explicit FarmService(const ServiceDependencies& dependencies)
      : queue_(dependencies.queue), reader_(dependencies.reader), folder_(dependencies.folder) {}

  using Context = grpc::ServerContext;
  using Status = grpc::Status;

  Status SubmitRun(Context* context, const v1::SubmitRunRequest* request, v1::Run* run) override {
    return Serve(reader_, *context, v1::ROLE_OPERATOR, [&] {
      v1::SubmitRunRequest prepared = *request;
      PrepareSuite(*prepared.mutable_suite());
      queue_.Call([&](Farm& farm) { *run = farm.Submit(prepared); });
    });
  }

  Status CancelRun(Context* context, const v1::RunRequest* request, v1::Run* run) override {
    return Change(*context,
                  [&](Farm& farm) { *run = farm.Cancel(ResolveRun(farm.store(), *request)); });
  }

  Status Upload(Context* context, const v1::Chunk* chunk, v1::UploadState* state) override {
    return Serve(reader_, *context, v1::ROLE_OPERATOR, [&] {
      std::optional<v1::UploadState> taken;
      queue_.Call([&](Farm& farm) { taken = TakeChunk(farm.store(), *chunk, farm.now()); });
      if (!taken)
        throw BadInput("the uploaded file does not have its hash; did it change meanwhile?");
      *state = *taken;
    });
  }

  Status ChangeDevice(Context* context, const v1::DeviceChange* change,
                      v1::Device* device) override {
    return Change(*context, [&](Farm& farm) { *device = farm.ChangeDevice(*change); });
  }

  Status ApproveRun(Context* context, const v1::ApprovalRequest* request,
                    v1::Approval* approval) override {
    return Decide(*context, reprofarm::ApproveRun, *request, *approval);
  }

  Status UndoApproval(Context* context, const v1::ApprovalRequest* request,
                      v1::Approval* approval) override {
    return Decide(*context, reprofarm::UndoApproval, *request, *approval);
  }

  Status WaiveFinding(Context* context, const v1::FindingRequest* request,
                      v1::Finding* finding) override {
    return Decide(*context, reprofarm::WaiveFinding, *request, *finding);
  }

  Status CloseFinding(Context* context, const v1::FindingRequest* request,
                      v1::Finding* finding) override {
    return Decide(*context, reprofarm::CloseFinding, *request, *finding);
  }

  Status GetBundle(Context* context, const v1::FindingRequest* request,
                   v1::Bundle* bundle) override {
    return Serve(reader_, *context, v1::ROLE_OPERATOR, [&] {
      *bundle = reader_.Ask([&](Store& store) {
        return reprofarm::GetBundle(store, request->finding(), WallClock());
      });
    });
  }

  Status ImportBaselines(Context* context, const v1::ImportBaselinesRequest* request,
                         v1::Approval* approval) override {
    return Decide(*context, reprofarm::ImportBaselines, *request, *approval);
  }

  Status IssueToken(Context* context, const v1::TokenRequest* request,
                    v1::IssuedToken* issued) override {
    return Decide(*context, reprofarm::IssueToken, *request, *issued);
  }

  Status RevokeToken(Context* context, const v1::TokenRequest* request, v1::Token* token) override {
    return Change(*context, [&](Farm& farm) { *token = farm.RevokeToken(*request); });
  }

  Status ListTokens(Context* context, const v1::ListTokensRequest* /*request*/,
                    v1::TokenList* list) override {
    return Serve(reader_, *context, v1::ROLE_OPERATOR, [&] {
      *list = reader_.Ask([](Store& store) { return store.tokens().Tokens(); });
    });
  }

  Status Backup(Context* context, const v1::BackupRequest* /*request*/,
                grpc::ServerWriter<v1::BackupPart>* writer) override {
    return Serve(reader_, *context, v1::ROLE_OPERATOR, [&] {
      folder_.SendBackup([&](const v1::BackupPart& part) {
        if (!writer->Write(part)) throw Error(ErrorKind::kUnavailable, "the backup was cut off");
      });
    });
  }

  Status GetRun(Context* context, const v1::RunRequest* request, v1::Run* run) override {
    return View(*context, [&] { *run = reader_.Run(Resolve(*request)); });
  }

  Status GetReport(Context* context, const v1::RunRequest* request, v1::Report* report) override {
    return View(*context, [&] { *report = reader_.ReportToSend(Resolve(*request)); });
  }

  Status ListRuns(Context* context, const v1::ListRunsRequest* request,
                  v1::RunList* list) override {
    return View(*context, [&] { *list = reader_.Runs(*request); });
  }

  Status ListDevices(Context* context, const v1::ListDevicesRequest* request,
                     v1::DeviceList* list) override {
    return View(*context, [&] { *list = reader_.Devices(*request); });
  }

  Status GetDeviceLog(Context* context, const v1::DeviceRequest* request,
                      v1::DeviceLog* log) override {
    return Ask(*context, *log, [&](Store& store) {
      return store.devices().DeviceLog(store.devices().GetDevice(request->device()).id);
    });
  }

  Status CompareRuns(Context* context, const v1::CompareRequest* request,
                     v1::Comparison* comparison) override {
    return View(*context, [&] { *comparison = reader_.Compare(*request); });
  }

  Status ListApprovals(Context* context, const v1::ListApprovalsRequest* /*request*/,
                       v1::ApprovalList* list) override {
    return Ask(*context, *list, [](Store& store) { return store.baselines().Approvals(); });
  }

  Status ExportBaselines(Context* context, const v1::ExportBaselinesRequest* /*request*/,
                         v1::BaselineList* list) override {
    return Ask(*context, *list, [](Store& store) { return store.baselines().Baselines(); });
  }

  Status ListFindings(Context* context, const v1::ListFindingsRequest* request,
                      v1::FindingList* list) override {
    return Ask(*context, *list,
               [&](Store& store) { return reprofarm::ListFindings(store, *request); });
  }

  Status GetFinding(Context* context, const v1::FindingRequest* request,
                    v1::Finding* finding) override {
    return Ask(*context, *finding, [&](Store& store) {
      return reprofarm::GetFinding(store, request->finding(), WallClock());
    });
  }

 private:
  int64_t Resolve(const v1::RunRequest& request) {
    return reader_.Ask([&](Store& store) { return ResolveRun(store, request); });
  }

  Status Change(const Context& context, const CommitQueue::Work& work) {
    return Serve(reader_, context, v1::ROLE_OPERATOR, [&] { queue_.Call(work); });
  }

  template <typename Request, typename Response>
  Status Decide(const Context& context, Response (*decide)(Store&, const Request&, Time),
                const Request& request, Response& response) {
    return Change(context,
                  [&](Farm& farm) { response = decide(farm.store(), request, farm.now()); });
  }

  Status View(const Context& context, const std::function<void()>& work) {
    return Serve(reader_, context, v1::ROLE_VIEWER, work);
  }

  template <typename Response, typename Question>
  Status Ask(const Context& context, Response& response, Question question) {
    return View(context, [&] { response = reader_.Ask(question); });
  }

  CommitQueue& queue_;
  FarmReader& reader_;
  const DataFolder& folder_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeFarmService(const ServiceDependencies& dependencies) {
  return std::make_unique<FarmService>(dependencies);
}

}  // namespace reprofarm
