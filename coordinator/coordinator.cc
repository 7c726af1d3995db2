#include "coordinator/coordinator.h"

#include "base/process.h"
#include "proto/credentials.h"

namespace reprofarm {
namespace {

constexpr const char* kDatabaseFile = "farm.db";

Address AdvertisedAddress(const CoordinatorOptions& options) {
  if (options.advertise) return *options.advertise;
  const bool is_wildcard = options.listen.host == "0.0.0.0" || options.listen.host == "::";
  return {.host = is_wildcard ? HostName() : options.listen.host, .port = options.listen.port};
}

}  // namespace

Coordinator::Coordinator(const CoordinatorOptions& options)
    : data_(options.data),
      lock_(LockFolder(data_, "coordinator")),
      address_(AdvertisedAddress(options)),
      store_(data_ / kDatabaseFile, Database::Mode::kWriter),
      reader_(data_ / kDatabaseFile),
      farm_(store_, options.times, WallClock),
      queue_(farm_) {
  const ServerIdentity identity =
      IssueServerIdentity(data_, {address_.host, HostName(), "localhost", "127.0.0.1", "::1"});
  // The first commit marks every device as disconnected, which must come before anyone can ask.
  queue_.Call([](Farm&) {});
  server_.emplace(options.listen, identity, queue_, reader_);
  if (address_.port == 0) address_.port = server_->port();

  // The operator's comes last, so whoever waits for that file finds them all.
  for (const Role role : {Role::kAgent, Role::kViewer, Role::kOperator}) {
    const Path file = CredentialsFile(role);
    Credentials credentials{.address = address_.Text(),
                            .authority = identity.authority,
                            .token = Exists(file) ? Credentials::Read(file).token : ""};
    queue_.Call([&](Farm&) {
      if (store_.RoleOf(credentials.token) == role) return;
      credentials.token = RandomHex(32);
      store_.AddToken(credentials.token, role, WallClock());
    });
    credentials.Write(file);
  }
}

Path Coordinator::CredentialsFile(Role role) const {
  return data_ / Cat(RoleName(role), ".credentials");
}

}  // namespace reprofarm
