#include "coordinator/notify/notifier.h"

#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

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
constexpr Duration kLongestAskedPause = 1h;
constexpr Duration kAnswerLimit = 10s;
constexpr Duration kSlackInterval = 1s;  // Slack takes one message a second.
constexpr Duration kLongestSlackHold = 10min;
constexpr int64_t kMostSlackEvents = 1000;
constexpr int kMostSlackSections = 10;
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

Json SlackMessage(const std::vector<v1::Event>& events, const std::string& url) {
  const auto section = [](const char* type, const std::string& text) {
    return Json{{"type", "section"}, {"text", {{"type", type}, {"text", text}}}};
  };
  Json blocks = Json::array();
  std::vector<std::string> texts;
  for (const v1::Event& event : events | std::views::take(kMostSlackSections))
    texts.push_back(SlackText(Printable(event.text(), kMaxSlackBytes)));
  if (texts.size() < events.size())
    texts.push_back(Cat("And ", events.size() - texts.size(), " more."));
  for (const std::string& text : texts) blocks.push_back(section("plain_text", text));
  if (!url.empty()) {
    blocks.push_back(section("mrkdwn", Cat('<', SlackText(url), "|Open the status page>")));
  }
  const std::string more = events.size() > 1 ? Cat(" And ", events.size() - 1, " more.") : "";
  return {{"text", texts.front() + more}, {"mrkdwn", false}, {"blocks", blocks}};
}

// The events of the webhook's next message. For Slack, those are all that come next and are of one
// run. While that run lasts, they are held for a while, since more may come.
std::map<int64_t, v1::Event> NextMessage(Store& store, const Webhook& webhook) {
  std::map<int64_t, v1::Event> events = store.events().NextEvents(webhook.Hash(), 1);
  if (events.empty() || !webhook.is_slack) return events;
  const v1::Event first = events.begin()->second;
  if (store.runs().DescribeRun(first.run().id()).state() == v1::RUN_STATE_RUNNING &&
      WallClock() - ToTime(first.at()) < kLongestSlackHold) {
    return {};
  }
  events = store.events().NextEvents(webhook.Hash(), kMostSlackEvents);
  const auto is_of_another_run = [&](const auto& it) {
    return it.second.run().id() != first.run().id();
  };
  events.erase(std::ranges::find_if(events, is_of_another_run), events.end());
  return events;
}

}  // namespace

std::string Webhook::BodyOf(std::vector<v1::Event> events) const {
  for (v1::Event& event : events) event.set_text(Printable(event.text()));
  v1::Event& event = events.front();
  if (!page_url.empty()) {
    const bool is_finding = events.size() == 1 && event.kind() == v1::EVENT_KIND_FINDING;
    event.set_url(is_finding ? Cat(page_url, "/findings/", event.findings(0).id())
                             : Cat(page_url, "/runs/", event.run().id()));
  }
  return is_slack ? JsonText(SlackMessage(events, event.url())) : JsonText(event);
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
      const Duration interval = webhook_.is_slack ? kSlackInterval : 0ms;
      pause = SendNext() ? interval : kPollInterval;
      last_failure.clear();
    } catch (const std::exception& failure) {
      if (last_failure != failure.what()) LogWarning("webhook: ", failure.what(), "; trying again");
      last_failure = failure.what();
      pause = std::clamp<Duration>(2 * pause, 1s, kLongestRetry);
    }
    pause = std::max(pause, std::exchange(asked_pause_, {}));
  }
}

bool Notifier::SendNext() {
  if (unrecorded_ == 0) {
    const std::map<int64_t, v1::Event> next =
        reader_.Ask([&](Store& store) { return NextMessage(store, webhook_); });
    if (next.empty()) return false;
    const auto events = next | std::views::values;
    Post({events.begin(), events.end()});
    unrecorded_ = next.rbegin()->first;
  }
  queue_.Call(
      [&](Farm& farm) { farm.store().events().MarkDelivered(webhook_.Hash(), unrecorded_); });
  unrecorded_ = 0;
  return true;
}

void Notifier::Post(std::vector<v1::Event> events) {
  const std::string text = events.front().text();
  HttpCall::Request request{.method = "POST",
                            .url = webhook_.url,
                            .headers = {{"Content-Type", "application/json"}},
                            .body = webhook_.BodyOf(std::move(events)),
                            .timeout = kAnswerLimit};
  if (!request.url.credentials.empty())
    request.headers["Authorization"] = request.url.BasicAuthorization();
  const HttpCall call(request);
  asked_pause_ = std::min(call.AskedPause(), kLongestAskedPause);
  const int status = call.status();
  const std::string answer = Cat(webhook_.url.Origin(), " answered HTTP ", status);
  // These statuses reject the message itself, so retrying it would block all later ones for good.
  if (status == 400 || status == 413 || status == 422) {
    LogWarning("webhook: ", answer, ", so this is left out: ", text);
  } else if (status / 100 != 2) {
    throw Error(ErrorKind::kUnavailable, answer);
  }
}

}  // namespace reprofarm
