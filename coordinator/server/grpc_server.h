// The gRPC services, which check tokens and hand everything else on.
#pragma once

#include <memory>

#include "base/net/address.h"
#include "coordinator/auth/authority.h"

namespace reprofarm {

class CommitQueue;
class DataFolder;
class FarmReader;

// What the services hand their calls to. Each of these must outlive the services.
struct ServiceDependencies {
  CommitQueue& queue;
  FarmReader& reader;
  const DataFolder& folder;
};

class GrpcServer {
 public:
  // Listens at once. Throws ErrorKind::kInUse if it cannot.
  GrpcServer(const Address& address, const ServerIdentity& identity,
             const ServiceDependencies& dependencies);
  GrpcServer(const GrpcServer&) = delete;
  GrpcServer& operator=(const GrpcServer&) = delete;
  ~GrpcServer();

  int port() const { return port_; }

 private:
  struct Services;

  int port_ = 0;
  std::unique_ptr<Services> services_;
};

}  // namespace reprofarm
