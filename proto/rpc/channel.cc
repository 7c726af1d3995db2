#include "proto/rpc/channel.h"

#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "base/format/printable.h"

namespace reprofarm {
namespace {

constexpr int kMaxResponseBytes = 256 << 20;
constexpr size_t kMaxStatusBytes = 1000;  // A status travels in a header.

constexpr std::array<std::pair<ErrorKind, grpc::StatusCode>, 5> kCodes = {{
    {ErrorKind::kBadInput, grpc::INVALID_ARGUMENT},
    {ErrorKind::kNotFound, grpc::NOT_FOUND},
    {ErrorKind::kDenied, grpc::UNAUTHENTICATED},
    {ErrorKind::kInUse, grpc::ALREADY_EXISTS},
    {ErrorKind::kInternal, grpc::INTERNAL},
}};

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const Credentials& credentials) {
  SetUpGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(credentials.server_name);
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Callers retry on a new channel, which must not inherit an old connection's back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(Cat("dns:///", credentials.address),
                                   grpc::SslCredentials({.pem_root_certs = credentials.authority}),
                                   arguments);
}

void Authorize(grpc::ClientContext& context, const std::string& token) {
  context.AddMetadata(kAuthorizationHeader, Cat(kBearerPrefix, token));
}

grpc::Status ToStatus(const Error& error) {
  const std::string message = Printable(error.what(), kMaxStatusBytes);
  for (const auto& [kind, code] : kCodes) {
    if (kind == error.kind()) return {code, message};
  }
  return {grpc::UNAVAILABLE, message};
}

Error ToError(const grpc::Status& status, const std::string& address) {
  for (const auto& [kind, code] : kCodes) {
    if (code == status.error_code()) {
      return Error(kind, "the coordinator at ", address, " says: ", status.error_message());
    }
  }
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      status.error_message().find("larger than max") != std::string::npos) {
    return BadInput("a message to or from ", address, " is too large: ", status.error_message(),
                    "; split the suite");
  }
  const bool is_foreign = status.error_message().find("handshake failed") != std::string::npos;
  return Error(ErrorKind::kUnavailable, "cannot reach the coordinator at ", address, ": ",
               status.error_message(), is_foreign ? "; are these another farm's credentials?" : "");
}

void SetUpGrpc() {
  // Debian builds Abseil with this check on, and it slows each lock more as connections grow.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace reprofarm
