#include "coordinator/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <mutex>

#include "coordinator/baselines.h"
#include "coordinator/commit_queue.h"
#include "coordinator/ledger.h"
#include "coordinator/reader.h"
#include "coordinator/uploads.h"
#include "proto/rpc.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {
namespace {

std::string TokenOf(const grpc::ServerContextBase& context) {
  const auto header = context.client_metadata().find(kAuthorizationHeader);
  if (header == context.client_metadata().end()) return "";
  const std::string_view value(header->second.data(), header->second.size());
  return value.starts_with(kBearerPrefix) ? std::string(value.substr(kBearerPrefix.size())) : "";
}

grpc::Status Serve(FarmReader& reader, const grpc::ServerContext& context, Role role,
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

// It reads a message only when the one before is committed, which bounds what one agent can queue.
// It owns itself until gRPC is done with it.
class AgentStream final : public grpc::ServerBidiReactor<v1::AgentMessage, v1::CoordinatorMessage>,
                          public AgentChannel {
 public:
  AgentStream(CommitQueue& queue, std::string secret) : queue_(queue), secret_(std::move(secret)) {}

  static AgentStream* Start(CommitQueue& queue, std::string secret) {
    const auto stream = std::make_shared<AgentStream>(queue, std::move(secret));
    stream->self_ = stream;
    stream->ReadNext();
    return stream.get();
  }

  void Send(const v1::CoordinatorMessage& message) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) return;
    unsent_.push_back(message);
    if (unsent_.size() == 1) StartWrite(&unsent_.front());
  }

  void Close(const Error& cause) override {
    const std::scoped_lock lock(mutex_);
    if (ending_) return;
    ending_ = ToStatus(cause);
    if (unsent_.empty()) Finish(*ending_);
  }

 private:
  void ReadNext() {
    const std::scoped_lock lock(mutex_);
    if (!ending_) StartRead(&incoming_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Drop(self_, Error(ErrorKind::kUnavailable, "the stream ended"));
    queue_.Post([self = self_](Farm& farm) { farm.Receive(self, self->secret_, self->incoming_); },
                [self = self_](const std::optional<Error>& failure) {
                  return failure ? Drop(self, *failure) : self->ReadNext();
                });
  }

  // A write that fails means the stream is gone, which the next read reports.
  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    unsent_.pop_front();
    if (!ok || ending_) unsent_.clear();
    if (ending_) {
      Finish(*ending_);
    } else if (!unsent_.empty()) {
      StartWrite(&unsent_.front());
    }
  }

  void OnDone() override { const std::shared_ptr<AgentStream> last = std::move(self_); }

  static void Drop(const std::shared_ptr<AgentStream>& self, const Error& cause) {
    self->queue_.Post([self, cause](Farm& farm) { farm.Disconnect(self, cause); },
                      [self, cause](const std::optional<Error>&) { self->Close(cause); });
  }

  CommitQueue& queue_;
  const std::string secret_;
  std::shared_ptr<AgentStream> self_;
  v1::AgentMessage incoming_;
  std::mutex mutex_;
  std::deque<v1::CoordinatorMessage> unsent_;  // The first is being written.
  std::optional<grpc::Status> ending_;
};

class AgentService final
    : public v1::AgentService::WithCallbackMethod_Work<v1::AgentService::Service> {
 public:
  AgentService(CommitQueue& queue, FarmReader& reader) : queue_(queue), reader_(reader) {}

  grpc::Status Enrol(grpc::ServerContext* context, const v1::EnrolRequest* request,
                     v1::EnrolResponse* response) override {
    return Serve(reader_, *context, Role::kAgent, [&] {
      queue_.Call([&](Farm& farm) { response->set_secret(farm.Enrol(request->hello())); });
    });
  }

  using WithCallbackMethod_Work::Work;
  grpc::ServerBidiReactor<v1::AgentMessage, v1::CoordinatorMessage>* Work(
      grpc::CallbackServerContext* context) override {
    return AgentStream::Start(queue_, TokenOf(*context));
  }

 private:
  CommitQueue& queue_;
  FarmReader& reader_;
};

class FarmService final : public v1::FarmService::Service {
 public:
  FarmService(CommitQueue& queue, FarmReader& reader) : queue_(queue), reader_(reader) {}

  using Context = grpc::ServerContext;
  using Status = grpc::Status;

  Status SubmitRun(Context* context, const v1::SubmitRunRequest* request, v1::Run* run) override {
    return Change(*context, [&](Farm& farm) { *run = farm.Submit(*request); });
  }

  Status CancelRun(Context* context, const v1::RunRequest* request, v1::Run* run) override {
    return Change(*context, [&](Farm& farm) { *run = farm.Cancel(request->run()); });
  }

  Status Upload(Context* context, const v1::Chunk* chunk, v1::UploadState* state) override {
    return Change(*context, [&](Farm& farm) { *state = TakeChunk(farm.store(), *chunk); });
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
    return Serve(reader_, *context, Role::kOperator, [&] {
      *bundle = reader_.Ask([&](Store& store) {
        return reprofarm::GetBundle(store, request->finding(), WallClock());
      });
    });
  }

  Status GetRun(Context* context, const v1::RunRequest* request, v1::Run* run) override {
    return View(*context, [&] { *run = reader_.Run(request->run()); });
  }

  Status GetReport(Context* context, const v1::RunRequest* request, v1::Report* report) override {
    return View(*context, [&] { *report = reader_.Report(request->run()); });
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
      return store.DeviceLog(store.FindDevice(request->device()).id);
    });
  }

  Status CompareRuns(Context* context, const v1::CompareRequest* request,
                     v1::Comparison* comparison) override {
    return View(*context, [&] { *comparison = reader_.Compare(*request); });
  }

  Status ListApprovals(Context* context, const v1::ListApprovalsRequest* /*request*/,
                       v1::ApprovalList* list) override {
    return Ask(*context, *list, [](Store& store) { return store.Approvals(); });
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
  Status Change(const Context& context, const CommitQueue::Work& work) {
    return Serve(reader_, context, Role::kOperator, [&] { queue_.Call(work); });
  }

  template <typename Request, typename Response>
  Status Decide(const Context& context, Response (*decide)(Store&, const Request&, Time),
                const Request& request, Response& response) {
    return Change(context,
                  [&](Farm& farm) { response = decide(farm.store(), request, farm.now()); });
  }

  Status View(const Context& context, const std::function<void()>& work) {
    return Serve(reader_, context, Role::kViewer, work);
  }

  template <typename Response, typename Question>
  Status Ask(const Context& context, Response& response, Question question) {
    return View(context, [&] { response = reader_.Ask(question); });
  }

  CommitQueue& queue_;
  FarmReader& reader_;
};

}  // namespace

struct GrpcServer::Services {
  Services(CommitQueue& queue, FarmReader& reader) : agents(queue, reader), farm(queue, reader) {}

  AgentService agents;
  FarmService farm;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Address& address, const ServerIdentity& identity, CommitQueue& queue,
                       FarmReader& reader)
    : services_(std::make_unique<Services>(queue, reader)) {
  QuietenGrpc();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({identity.private_key, identity.certificate});
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.Text(), grpc::SslServerCredentials(tls), &port_);
  // By default a second coordinator could bind the same port, and would take some of the agents.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 3 * kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMilliseconds / 2);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.RegisterService(&services_->agents).RegisterService(&services_->farm);
  services_->server = builder.BuildAndStart();
  if (services_->server == nullptr || port_ == 0) {
    throw Error(ErrorKind::kInUse, "cannot listen on ", address.Text(),
                ": the port is in use or the address is not this machine's; change --listen");
  }
  for (const char* name :
       {v1::AgentService::service_full_name(), v1::FarmService::service_full_name()}) {
    services_->server->GetHealthCheckService()->SetServingStatus(name, true);
  }
}

// Agents never hang up, so their streams are cancelled.
GrpcServer::~GrpcServer() {
  services_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
}

}  // namespace reprofarm
