#include "cli/config/coordinator_config.h"

#include <algorithm>

#include "cli/config/toml_reader.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxWebhooks = 32;

Url ReadUrl(const TomlValue& value, std::string_view key) {
  const std::optional<Url> url = Url::Parse(value.String());
  if (!url) throw value.Bad('"', key, "\" must be a whole http:// or https:// address");
  return *url;
}

}  // namespace

std::vector<Webhook> ReadCoordinatorConfig(const Path& path) {
  const TomlValue root = TomlValue::Parse(ReadFile(path, kMaxConfigFileBytes), path.string());
  root.CheckKeys("a coordinator's config", {"page_url", "webhook"});
  std::string page_url;
  if (const auto value = root.Find("page_url")) {
    const Url url = ReadUrl(*value, "page_url");
    page_url = url.Origin() + url.target.substr(0, url.target.find_last_not_of('/') + 1);
  }
  const std::optional<TomlValue> tables = root.Find("webhook");
  std::vector<Webhook> webhooks;
  for (const TomlValue& table : tables ? tables->Items() : std::vector<TomlValue>()) {
    table.CheckKeys("[[webhook]]", {"url", "format"});
    const std::optional<TomlValue> format = table.Find("format");
    const std::string name = format ? format->String() : "json";
    if (name != "json" && name != "slack") {
      throw table.Get("format").Bad(R"("format" must be "json" or "slack", not ")", name, '"');
    }
    const Webhook webhook{ReadUrl(table.Get("url"), "url"), name == "slack", page_url};
    if (std::ranges::count(webhooks, webhook.Hash(), &Webhook::Hash) > 0) {
      throw table.Bad("an earlier [[webhook]] has the same URL");
    }
    if (webhooks.size() == kMaxWebhooks)
      throw table.Bad("there can be at most ", kMaxWebhooks, " webhooks");
    webhooks.push_back(webhook);
  }
  return webhooks;
}

}  // namespace reprofarm
