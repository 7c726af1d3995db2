#include "coordinator/server/grpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "base/net/address.h"
#include "coordinator/server/services.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

// Each call in progress to FarmService, to health or to reflection takes one thread.
constexpr int kMostThreads = 128;
constexpr int kMostCallsOnAConnection = 32;
constexpr int kHandshakeMilliseconds = 30'000;
constexpr int kIdleMilliseconds = 120'000;

}  // namespace

struct GrpcServer::Services {
  std::unique_ptr<grpc::Service> agents;
  std::unique_ptr<grpc::Service> farm;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const Address& address, const ServerIdentity& identity,
                       const ServiceDependencies& dependencies)
    : services_(std::make_unique<Services>(MakeAgentService(dependencies.queue),
                                           MakeFarmService(dependencies))) {
  SetUpGrpc();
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
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCallsOnAConnection);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMilliseconds);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostThreads));
  builder.RegisterService(services_->agents.get()).RegisterService(services_->farm.get());
  services_->server = builder.BuildAndStart();
  if (services_->server == nullptr || port_ == 0) {
    throw Error(ErrorKind::kInUse, "cannot listen on ", address.Text(),
                ": the port is in use or the address is not this machine's; change --listen");
  }
  for (const char* name : {"reprofarm.v1.AgentService", "reprofarm.v1.FarmService"}) {
    services_->server->GetHealthCheckService()->SetServingStatus(name, true);
  }
}

// Agents never hang up, so their streams are cancelled.
GrpcServer::~GrpcServer() {
  services_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
}

}  // namespace reprofarm
