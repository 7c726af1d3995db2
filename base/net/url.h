// http and https addresses, and the proxies that the environment names for them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/net/address.h"

namespace reprofarm {

struct Url {
  bool is_secure = false;
  Address address;
  std::string target;       // The path and the query, which may hold a signature.
  std::string credentials;  // "USER:PASSWORD", decoded, or empty.

  // None unless the text is an absolute http or https URL.
  static std::optional<Url> Parse(std::string_view text);
  // Where a Location header in the answer to this URL leads.
  std::optional<Url> Follow(std::string_view location) const;

  // The host, and the port unless it is the scheme's own.
  std::string Authority() const;
  // The scheme and the authority. It holds no secret, so messages may show it.
  std::string Origin() const;
  // The credentials as the value of an Authorization header.
  std::string BasicAuthorization() const;
};

// Escapes all but letters, digits, "-._~" and the characters of `kept`.
std::string PercentEncode(std::string_view text, std::string_view kept = "");
// A "%" that starts no escape stays.
std::string PercentDecode(std::string_view text);

// The proxy that https_proxy, http_proxy or all_proxy names, unless no_proxy exempts the host.
// Throws ErrorKind::kBadInput if it is not an http:// proxy.
std::optional<Url> ProxyFor(const Url& url);

}  // namespace reprofarm
