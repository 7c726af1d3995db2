// The events that wait for webhooks. A webhook is known by the hash of its URL.
#pragma once

#include <map>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "proto/status.pb.h"

namespace reprofarm {

class EventStore {
 public:
  explicit EventStore(Database& database) : database_(database) {}

  void AddEvent(const v1::Event& event, Time now);
  // Forgets all other webhooks. A new one is sent only the events that come after this call.
  void SetWebhooks(const std::vector<Digest>& webhooks);
  // The oldest events that the webhook has not accepted, by their numbers.
  std::map<int64_t, v1::Event> NextEvents(const Digest& webhook, int64_t limit);
  void MarkDelivered(const Digest& webhook, int64_t event);
  // The sum over all webhooks of the events that each has yet to accept.
  int64_t CountUndelivered();

 private:
  Database& database_;
};

}  // namespace reprofarm
