#include "coordinator/store/events.h"

#include <algorithm>

namespace reprofarm {

void EventStore::AddEvent(const v1::Event& event, Time now) {
  database_.Execute("INSERT INTO events (at, event) VALUES (?, ?)",
                    {now, Blob{event.SerializeAsString()}});
}

void EventStore::SetWebhooks(const std::vector<Digest>& webhooks) {
  std::vector<Digest> former;
  database_.ForEachRow("SELECT hash FROM webhooks", {},
                       [&](Row row) { former.push_back(row.Bytes(0)); });
  for (const Digest& webhook : former) {
    if (std::ranges::count(webhooks, webhook) > 0) continue;
    database_.Execute("DELETE FROM webhooks WHERE hash = ?", {Blob{webhook}});
  }
  for (const Digest& webhook : webhooks) {
    database_.Execute(
        "INSERT OR IGNORE INTO webhooks (hash, last_event)"
        " SELECT ?, coalesce(max(id), 0) FROM events",
        {Blob{webhook}});
  }
}

std::map<int64_t, v1::Event> EventStore::NextEvents(const Digest& webhook, int64_t limit) {
  std::map<int64_t, v1::Event> events;
  database_.ForEachRow(
      "SELECT id, event FROM events WHERE id > (SELECT last_event FROM webhooks WHERE hash = ?)"
      " ORDER BY id LIMIT ?",
      {Blob{webhook}, limit}, [&](Row row) { events[row.Integer(0)] = row.Parse<v1::Event>(1); });
  return events;
}

void EventStore::MarkDelivered(const Digest& webhook, int64_t event) {
  database_.Execute("UPDATE webhooks SET last_event = ? WHERE hash = ?", {event, Blob{webhook}});
}

int64_t EventStore::CountUndelivered() {
  return database_.Integer("SELECT count(*) FROM webhooks JOIN events ON id > last_event")
      .value_or(0);
}

}  // namespace reprofarm
