// The events that wait for webhooks. A webhook is known by the hash of its URL.
#pragma once

#include <optional>
#include <vector>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "proto/status.pb.h"

namespace reprofarm {

class EventStore {
 public:
  explicit EventStore(Database& database) : database_(database) {}

  void AddEvent(const v1::Event& event, Time now);
  // Forgets all others. One that is new starts after the events so far.
  void SetWebhooks(const std::vector<Digest>& webhooks);
  // The oldest that it has not taken, with its number.
  std::optional<std::pair<int64_t, v1::Event>> NextEvent(const Digest& webhook);
  void MarkDelivered(const Digest& webhook, int64_t event);
  // Over all webhooks.
  int64_t CountUndelivered();

 private:
  Database& database_;
};

}  // namespace reprofarm
