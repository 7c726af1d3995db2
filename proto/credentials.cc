#include "proto/credentials.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/json_reader.h"

namespace reprofarm {
namespace {

constexpr int64_t kFormat = 1;

}  // namespace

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
  // gRPC aborts the process on a header with anything else in it.
  if (credentials.token.empty() || !std::ranges::all_of(credentials.token, [](unsigned char c) {
        return std::isgraph(c) != 0;
      })) {
    throw json.Get("token").Bad("must be printable ASCII with no spaces");
  }
  return credentials;
}

void Credentials::Write(const Path& path) const {
  const nlohmann::ordered_json json = {
      {"format", kFormat}, {"address", address}, {"authority", authority}, {"token", token}};
  WriteFile(path, {json.dump(2), "\n"}, Access::kOwner);
}

}  // namespace reprofarm
