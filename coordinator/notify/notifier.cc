#include "coordinator/notify/notifier.h"

#include <nlohmann/json.hpp>

#include "base/format/printable.h"
#include "base/log.h"
#include "base/net/http_client.h"
#include "coordinator/server/commit_queue.h"
#include "coordinator/server/reader.h"
#include "report/json.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;

constexpr Duration kPollInterval = 500ms;
constexpr Duration kLongestRetry = 1min;
constexpr Duration kAnswerLimit = 10s;
// Slack takes 3,000 characters in a section, and escaping can make one into five.
constexpr size_t kMaxSlackBytes = 590;

// Escapes &, < and >, the only characters with which Slack makes links and mentions.
std::string SlackText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '&') {
      escaped += "&amp;";
    } else if (c == '<' || c == '>') {
      escaped += c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

Json SlackMessage(const v1::Event& event) {
  const auto section = [](const char* type, const std::string& text) {
    return Json{{"type", "section"}, {"text", {{"type", type}, {"text", text}}}};
  };
  const std::string text = SlackText(Printable(event.text(), kMaxSlackBytes));
  Json blocks = Json::array({section("plain_text", text)});
  if (!event.url().empty()) {
    blocks.push_back(section("mrkdwn", Cat('<', SlackText(event.url()), "|Open the status page>")));
  }
  return {{"text", text}, {"mrkdwn", false}, {"blocks", blocks}};
}

}  // namespace

std::string Webhook::BodyOf(v1::Event event) const {
  event.set_text(Printable(event.text()));
  if (!page_url.empty()) {
    const bool is_finding = event.kind() == v1::EVENT_KIND_FINDING;
    event.set_url(is_finding ? Cat(page_url, "/findings/", event.findings(0).id())
                             : Cat(page_url, "/runs/", event.run().id()));
  }
  return is_slack ? JsonText(SlackMessage(event)) : JsonText(event);
}

Notifier::Notifier(Webhook webhook, CommitQueue& queue, FarmReader& reader)
    : webhook_(std::move(webhook)),
      queue_(queue),
      reader_(reader),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

void Notifier::Serve(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  std::string last_failure;
  for (Duration pause{}; !stop.stop_requested();
       never.wait_for(lock, stop, pause, [] { return false; })) {
    try {
      pause = SendNext() ? 0ms : kPollInterval;
      last_failure.clear();
    } catch (const std::exception& failure) {
      if (last_failure != failure.what()) LogWarning("webhook: ", failure.what(), "; trying again");
      last_failure = failure.what();
      pause = std::clamp<Duration>(2 * pause, 1s, kLongestRetry);
    }
  }
}

bool Notifier::SendNext() {
  const Digest hash = webhook_.Hash();
  if (unrecorded_ == 0) {
    const auto next = reader_.Ask([&](Store& store) { return store.events().NextEvent(hash); });
    if (!next) return false;
    HttpCall::Request request{.method = "POST",
                              .url = webhook_.url,
                              .headers = {{"Content-Type", "application/json"}},
                              .body = webhook_.BodyOf(next->second),
                              .timeout = kAnswerLimit};
    if (!request.url.credentials.empty())
      request.headers["Authorization"] = request.url.BasicAuthorization();
    const int status = HttpCall(request).status();
    const std::string answer = Cat(webhook_.url.Origin(), " answered HTTP ", status);
    // These statuses reject the message itself, so retrying it would block all later ones for good.
    if (status == 400 || status == 413 || status == 422) {
      LogWarning("webhook: ", answer, ", so this is left out: ", next->second.text());
    } else if (status / 100 != 2) {
      throw Error(ErrorKind::kUnavailable, answer);
    }
    unrecorded_ = next->first;
  }
  queue_.Call([&](Farm& farm) { farm.store().events().MarkDelivered(hash, unrecorded_); });
  unrecorded_ = 0;
  return true;
}

}  // namespace reprofarm
