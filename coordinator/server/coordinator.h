// Puts the coordinator together: its data folder, its database, its gRPC services and its webhooks.
#pragma once

#include <list>
#include <optional>

#include "base/net/address.h"
#include "coordinator/notify/notifier.h"
#include "coordinator/server/commit_queue.h"
#include "coordinator/server/data_folder.h"
#include "coordinator/server/grpc_server.h"
#include "coordinator/server/reader.h"

namespace reprofarm {

struct CoordinatorOptions {
  Path data;
  Address listen;
  // The address in the credentials. By default that of `listen`, with this host's name for a
  // wildcard.
  std::optional<Address> advertise;
  FarmTimes times;
  std::optional<SiteCertificate> certificate;
  // A folder with the files agent, viewer and operator, whose tokens go into the credentials. If
  // empty, the coordinator makes them.
  Path tokens;
  // With no value, the stored webhooks are neither served nor forgotten.
  std::optional<std::vector<Webhook>> webhooks;
};

// Serves from its construction to its destruction. It locks the data folder, and writes there any
// credentials that are missing, out of date or revoked.
class Coordinator {
 public:
  explicit Coordinator(const CoordinatorOptions& options);

  const Address& address() const { return address_; }
  const DataFolder& folder() const { return folder_; }
  FarmReader& reader() { return reader_; }
  // Why results cannot be committed; empty if they can.
  std::string CommitFailure() { return queue_.CommitFailure(); }

 private:
  std::string SettleToken(v1::Role role, const Path& given);
  void StartNotifiers(const std::vector<Webhook>& webhooks);

  DataFolder folder_;
  Address address_;
  Store store_;
  FarmReader reader_;
  Farm farm_;
  CommitQueue queue_;
  std::list<Notifier> notifiers_;
  std::optional<GrpcServer> server_;
};

}  // namespace reprofarm
