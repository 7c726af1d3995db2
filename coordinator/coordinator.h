// The coordinator, put together: its data folder, its database and its gRPC services.
#pragma once

#include <optional>

#include "coordinator/commit_queue.h"
#include "coordinator/grpc_server.h"
#include "coordinator/reader.h"

namespace reprofarm {

struct CoordinatorOptions {
  Path data;
  Address listen;
  // The address in the credentials. By default that of `listen`, with this host's name for a
  // wildcard.
  std::optional<Address> advertise;
  FarmTimes times;
};

// Serves from its construction to its destruction. It locks the data folder, and writes there any
// credentials that are missing or out of date.
class Coordinator {
 public:
  explicit Coordinator(const CoordinatorOptions& options);

  const Address& address() const { return address_; }
  Path CredentialsFile(Role role) const;
  FarmReader& reader() { return reader_; }

 private:
  Path data_;
  Descriptor lock_;
  Address address_;
  Store store_;
  FarmReader reader_;
  Farm farm_;
  CommitQueue queue_;
  std::optional<GrpcServer> server_;
};

}  // namespace reprofarm
