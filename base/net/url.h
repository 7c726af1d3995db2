// Parses http and https URLs, and finds the proxy that the environment names for one.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/net/address.h"

namespace reprofarm {

struct Url {
  bool is_secure = false;
  Address address;
  std::string target;       // The path and the query. It may hold a secret, such as a signature.
  std::string credentials;  // The decoded "USER:PASSWORD". It is empty if the URL has none.

  // Returns nothing unless the text is an absolute http or https URL.
  static std::optional<Url> Parse(std::string_view text);
  // Resolves the Location header of a response to this URL.
  std::optional<Url> Follow(std::string_view location) const;

  // Returns the host, with the port unless that is the scheme's default.
  std::string Authority() const;
  // Returns the scheme and the authority. They hold no secret, so messages may show them.
  std::string Origin() const;
  // Returns the credentials as the value of an Authorization header.
  std::string BasicAuthorization() const;
};

// Escapes every byte except letters, digits, "-._~" and the characters of `kept`. "%" cannot be
// kept.
std::string PercentEncode(std::string_view text, std::string_view kept = "");
// Decodes the escapes. A "%" that does not start an escape is kept.
std::string PercentDecode(std::string_view text);
// Decodes the part of a URL after its "?". Empty values are left out, and a key's last value wins.
std::map<std::string, std::string> ParseQuery(std::string_view text);

// Returns the proxy that https_proxy, http_proxy or all_proxy names, unless no_proxy exempts the
// host. Throws ErrorKind::kBadInput if it is not an http:// proxy.
std::optional<Url> ProxyFor(const Url& url);

}  // namespace reprofarm
