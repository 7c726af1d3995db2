#include "dashboard/pages/values.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/format/hex.h"
#include "base/format/quantities.h"
#include "base/net/url.h"
#include "coordinator/store/clock.h"
#include "dashboard/request.h"
#include "proto/enum_words.h"
#include "proto/environment.h"
#include "report/finding_text.h"
#include "report/json.h"
#include "report/report_text.h"

namespace reprofarm {
namespace {

std::string SpanText(int64_t seconds) {
  constexpr int64_t kHour = 3600;
  if (seconds < 2 * kHour) return Count(seconds / 60, "minute");
  return seconds < 48 * kHour ? Count(seconds / kHour, "hour") : Count(seconds / kHour / 24, "day");
}

std::string Spaced(std::string word) {
  std::ranges::replace(word, '_', ' ');
  return word;
}

// It rounds down, so that less than all is never written as 100%.
std::string PercentText(int64_t part, int64_t whole) {
  if (whole == 0) return "";
  const int64_t tenths = 1000 * part / whole;
  return Cat(tenths / 10, tenths % 10 == 0 ? "" : Cat('.', tenths % 10), '%');
}

}  // namespace

Values TimeValues(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return nullptr;
  const int64_t age = std::chrono::system_clock::to_time_t(WallClock()) - time.seconds();
  std::string relative = age >= 0 ? "just now" : "in a moment";
  if (age >= 60) relative = SpanText(age) + " ago";
  if (age <= -60) relative = "in " + SpanText(-age);
  return {{"exact", TimeText(time)}, {"relative", relative}};
}

Values NoteValues(const v1::Note& note) {
  return {{"by", note.by()}, {"reason", note.reason()}, {"at", TimeValues(note.at())}};
}

Values RunValues(const v1::Run& run) {
  const v1::Totals& totals = run.totals();
  Values values = ToJson(run);
  values["status"] = StatusWord(run.state(), run.verdict());
  values["is_running"] = run.state() == v1::RUN_STATE_RUNNING;
  values["submitted"] = TimeValues(run.submitted());
  values["finished"] = TimeValues(run.finished());
  values["suite_in_url"] = PercentEncode(run.suite());
  values["covered"] = PercentText(totals.ran() + totals.carried_over(), totals.expected());
  values["size"] = Cat(Count(totals.cases(), "case"), " on ", Count(totals.devices(), "device"));
  const int64_t seconds = run.finished().seconds() - run.submitted().seconds();
  values["took"] =
      run.has_finished() ? FormatDuration(std::chrono::seconds(std::max<int64_t>(seconds, 1))) : "";
  return values;
}

Values DeviceValues(const v1::Device& device) {
  return {{"name", device.name()},
          {"in_url", DeviceInUrl(device.name())},
          {"id", device.id()},
          {"connected", device.connected()},
          {"state", device.state() == v1::DEVICE_STATE_IN_SERVICE ? "" : Word(device.state())},
          {"drill", device.drill()},
          {"paused", device.paused()},
          {"architecture", device.architecture()},
          {"model", device.model()},
          {"driver", SettingOf(device.environment(), "driver")},
          {"labels", PairsText(device.labels())},
          {"last_seen", TimeValues(device.last_seen())},
          {"last_tested", TimeValues(device.last_tested())}};
}

Values FindingValues(const v1::Finding& finding) {
  return {{"id", finding.id()},
          {"kind", Spaced(Word(finding.kind()))},
          {"tone", finding.has_closed() ? "closed" : (finding.fails() ? "fail" : "warning")},
          {"status", FindingStatusText(finding)},
          {"summary", finding.summary()},
          {"cases", CasesText(finding)},
          {"case_id", Hex(finding.case_id())},
          {"blamed", NamesValues(finding.devices(), 6)},
          {"recurrence", RecurrenceText(finding)},
          {"outputs", OutputsLines(finding)},
          {"first_seen", TimeValues(finding.first_seen())},
          {"last_seen", TimeValues(finding.last_seen())},
          {"first_run", finding.first_run()},
          {"last_run", finding.last_run()}};
}

Values NamesValues(const google::protobuf::RepeatedPtrField<std::string>& devices, int most) {
  if (devices.empty()) return nullptr;
  Values names = ListValues(devices | std::views::take(most), [](const std::string& name) {
    return Values{{"name", name}, {"in_url", DeviceInUrl(name)}, {"comma", true}};
  });
  names.back()["comma"] = false;
  return {{"names", names}, {"more", std::max(devices.size() - most, 0)}};
}

Values ChangeValues(const v1::EnvironmentChange& change) {
  return {{"setting", change.setting()},
          {"before", change.before()},
          {"after", change.after()},
          {"where", NamesValues(change.devices(), 4)}};
}

Values PairValues(const google::protobuf::Map<std::string, std::string>& pairs) {
  return ListValues(std::map<std::string, std::string>(pairs.begin(), pairs.end()),
                    [](const auto& it) { return Values{{"key", it.first}, {"value", it.second}}; });
}

Values TableValues(const std::vector<std::vector<std::string>>& rows) {
  return {{"heading", rows.front()},
          {"rows", ListValues(rows | std::views::drop(1),
                              [](const auto& cells) { return Values{{"cells", cells}}; })}};
}

Values OptionValues(const std::vector<std::pair<std::string, std::string>>& values_and_labels,
                    const std::string& chosen) {
  return ListValues(values_and_labels, [&](const auto& it) {
    return Values{{"value", it.first}, {"label", it.second}, {"selected", it.first == chosen}};
  });
}

std::string DeviceInUrl(const std::string& name) {
  return PercentEncode(name == "." || name == ".." ? name + kDotsMark : name);
}

Lettering::Lettering(const std::vector<std::string>& first,
                     const std::map<std::string, int64_t>& devices) {
  for (const std::string& digest : first) {
    if (!digest.empty()) Of(digest);
  }
  std::multimap<int64_t, std::string, std::greater<>> commonest_first;
  for (const auto& [digest, count] : devices) commonest_first.emplace(count, digest);
  for (const auto& [count, digest] : commonest_first) Of(digest);
}

int64_t Lettering::PlaceOf(const std::string& digest) {
  const int64_t index = std::ranges::find(digests_, digest) - digests_.begin();
  if (index == std::ssize(digests_)) digests_.push_back(digest);
  return index;
}

Values Lettering::Of(const std::string& digest) {
  const int64_t index = PlaceOf(digest);
  return {{"letter", index < 26 ? Cat(static_cast<char>('A' + index)) : Cat(index + 1)},
          {"shade", std::min<int64_t>(index, 3)},
          {"hex", digest == FailedSelfCheckDigest() ? "" : Hex(digest)},
          {"short", DigestText(digest)}};
}

int64_t CountUnblamed(const v1::Side& side, const std::set<std::string>& blamed) {
  return std::ranges::count_if(side.devices(),
                               [&](const auto& it) { return !blamed.contains(it); });
}

}  // namespace reprofarm
