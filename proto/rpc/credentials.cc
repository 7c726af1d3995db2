#include "proto/rpc/credentials.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/json_reader.h"
#include "base/net/address.h"

namespace reprofarm {
namespace {

constexpr int64_t kFormat = 1;
constexpr int64_t kMaxFileBytes = 16 << 20;

}  // namespace

bool IsWord(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isgraph(c) != 0; });
}

Credentials Credentials::Read(const Path& path) {
  const JsonValue json = JsonValue::Read(path);
  json.Get("format").Integer(kFormat, kFormat);
  Credentials credentials{.address = json.Get("address").String(),
                          .authority = json.Get("authority").String(),
                          .token = json.Get("token").String()};
  try {
    Address::Parse(credentials.address);
  } catch (const Error& error) {
    throw json.Get("address").Bad(error.what());
  }
  if (!credentials.authority.starts_with("-----BEGIN CERTIFICATE-----")) {
    throw json.Get("authority").Bad("must be a PEM certificate");
  }
  if (const std::optional<JsonValue> name = json.Find("server_name")) {
    credentials.server_name = name->String();
  }
  for (const auto& [key, text] :
       {std::pair("token", credentials.token), {"server_name", credentials.server_name}}) {
    if (!IsWord(text)) throw json.Get(key).Bad("must be printable ASCII with no spaces");
  }
  return credentials;
}

void Credentials::Write(const Path& path) const {
  const nlohmann::ordered_json json = {{"format", kFormat},
                                       {"address", address},
                                       {"authority", authority},
                                       {"token", token},
                                       {"server_name", server_name}};
  const std::string text = json.dump(2) + '\n';
  // An unchanged file is not rewritten, since a coordinator must be able to start on a full disk.
  if (Exists(path) && ReadFile(path, kMaxFileBytes) == text) return;
  WriteFile(path, {text}, Access::kOwner);
}

}  // namespace reprofarm
