#include "model/hub/settings.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/system/environment.h"
#include "base/system/files.h"

namespace reprofarm {
namespace {

constexpr const char* kDefaultEndpoint = "https://huggingface.co";
constexpr std::chrono::seconds kDefaultTimeout{30};
constexpr int64_t kLongestTimeoutSeconds = 86400;
constexpr int64_t kMaxTokenFileBytes = 16384;

bool IsOn(const std::optional<Variable>& variable) {
  const std::string value = variable ? LowerCase(variable->value) : "";
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Url Endpoint() {
  const auto variable = FirstVariable({"HF_ENDPOINT"});
  std::optional<Url> url = Url::Parse(variable ? variable->value : kDefaultEndpoint);
  if (!url || url->target.find('?') != std::string::npos) {
    throw BadInput("HF_ENDPOINT must be a URL such as https://HOST or http://HOST:PORT/PATH");
  }
  if (!url->target.ends_with('/')) url->target += '/';
  return *url;
}

Duration Timeout(const char* name) {
  const auto variable = FirstVariable({name});
  if (!variable) return kDefaultTimeout;
  const std::string_view text = variable->value;
  int64_t seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || seconds <= 0) {
    throw BadInput(name, " must be a whole number of seconds above zero, not \"", text, '"');
  }
  return std::chrono::seconds(std::min(seconds, kLongestTimeoutSeconds));
}

// Returns the token, with the variable or file that held it as the name.
std::optional<Variable> FindToken() {
  if (IsOn(FirstVariable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return std::nullopt;
  if (auto variable = FirstVariable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return variable;
  for (const auto& [name, rest] : {std::pair("HF_TOKEN_PATH", ""),
                                   {"HF_HOME", "/token"},
                                   {"XDG_CACHE_HOME", "/huggingface/token"},
                                   {"HOME", "/.cache/huggingface/token"}}) {
    const auto variable = FirstVariable({name});
    if (!variable) continue;
    const std::string path = variable->value + rest;
    if (!Exists(path)) break;
    return Variable{.name = path, .value = ReadFile(path, kMaxTokenFileBytes)};
  }
  return std::nullopt;
}

std::string Trim(std::string text) {
  constexpr const char* kSpace = " \t\r\n";
  text.erase(text.find_last_not_of(kSpace) + 1);
  return text.erase(0, text.find_first_not_of(kSpace));
}

}  // namespace

bool IsHubOffline() { return IsOn(FirstVariable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

HubSettings HubSettings::FromEnvironment() {
  HubSettings settings{.endpoint = Endpoint(),
                       .metadata_timeout = Timeout("HF_HUB_ETAG_TIMEOUT"),
                       .download_timeout = Timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
  if (const auto token = FindToken()) {
    settings.token = Trim(token->value);
    settings.token_source = token->name;
  }
  if (!std::ranges::all_of(settings.token, [](char byte) { return byte > ' ' && byte <= '~'; })) {
    throw BadInput("the token in ", settings.token_source,
                   " holds a space or a special character; copy it again");
  }
  return settings;
}

}  // namespace reprofarm
