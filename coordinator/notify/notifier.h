// Sends the stored events to one webhook, in order, on a thread of its own. An event is sent until
// the webhook has taken it, so after a crash it may come twice, with the same id.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "base/crypto.h"
#include "base/format/quantities.h"
#include "base/net/url.h"
#include "proto/status.pb.h"

namespace reprofarm {

class CommitQueue;
class FarmReader;

struct Webhook {
  Url url;
  bool is_slack = false;
  std::string page_url;  // For links to the status page; empty for none.

  Digest Hash() const { return Sha256::Of(url.Origin() + url.target); }
  // Only Slack's format takes several events, which are of one run.
  std::string BodyOf(std::vector<v1::Event> events) const;
};

class Notifier {
 public:
  // The store must know the webhook. The queue and the reader must outlive this.
  Notifier(Webhook webhook, CommitQueue& queue, FarmReader& reader);

 private:
  void Serve(const std::stop_token& stop);
  // Returns whether there was a message to send.
  bool SendNext();
  void Post(std::vector<v1::Event> events);

  Webhook webhook_;
  CommitQueue& queue_;
  FarmReader& reader_;
  int64_t unrecorded_ = 0;  // An event that was delivered, but is not yet marked so in the store.
  Duration asked_pause_{};  // By the last answer.
  std::jthread thread_;
};

}  // namespace reprofarm
