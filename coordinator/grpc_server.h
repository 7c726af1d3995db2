// The gRPC services, which check tokens and hand everything else on.
#pragma once

#include <memory>

#include "base/format.h"
#include "coordinator/authority.h"

namespace reprofarm {

class CommitQueue;
class FarmReader;

class GrpcServer {
 public:
  // Listens at once. Throws ErrorKind::kInUse if it cannot. The queue and the reader must outlive
  // it.
  GrpcServer(const Address& address, const ServerIdentity& identity, CommitQueue& queue,
             FarmReader& reader);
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
