// What both ends of a gRPC connection agree on. Only files that use gRPC include this.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/status.h>

#include <memory>
#include <string>

#include "base/error.h"
#include "proto/rpc/credentials.h"

namespace reprofarm {

inline constexpr int kKeepaliveMilliseconds = 20'000;

inline constexpr const char* kAuthorizationHeader = "authorization";
inline constexpr std::string_view kBearerPrefix = "Bearer ";

// Opens a TLS channel that ignores any HTTP proxy. It connects at its first call.
std::shared_ptr<grpc::Channel> OpenChannel(const Credentials& credentials);

void Authorize(grpc::ClientContext& context, const std::string& token);

// These convert between errors and statuses, so that an error's kind reaches the client.
grpc::Status ToStatus(const Error& error);
Error ToError(const grpc::Status& status, const std::string& address);

// Call it before any use of gRPC. It also stops gRPC's own log, unless GRPC_VERBOSITY asks for it:
// its failures reach us as statuses.
void SetUpGrpc();

}  // namespace reprofarm
