// The two gRPC services. Only their own files and the server's include this.
#pragma once

#include <grpcpp/impl/codegen/service_type.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>

#include "coordinator/server/grpc_server.h"
#include "proto/rpc/channel.h"

namespace reprofarm {

std::unique_ptr<grpc::Service> MakeAgentService(CommitQueue& queue);
std::unique_ptr<grpc::Service> MakeFarmService(const ServiceDependencies& dependencies);

inline std::string TokenOf(const grpc::ServerContextBase& context) {
  const auto header = context.client_metadata().find(kAuthorizationHeader);
  if (header == context.client_metadata().end()) return "";
  const std::string_view value(header->second.data(), header->second.size());
  return value.starts_with(kBearerPrefix) ? std::string(value.substr(kBearerPrefix.size())) : "";
}

}  // namespace reprofarm
