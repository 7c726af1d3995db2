#include "base/net/url.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/net/address.h"
#include "base/system/environment.h"

namespace reprofarm {
namespace {

constexpr size_t kNone = std::string_view::npos;

int DefaultPort(bool is_secure) { return is_secure ? 443 : 80; }

bool IsPlain(char character, std::string_view also) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || also.find(character) != kNone;
}

// None unless the whole text is a number from 0 to `most`.
std::optional<int> ParseNumber(std::string_view text, int most, int base = 10) {
  int number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number, base).ptr;
  if (end != text.end() || number < 0 || number > most) return std::nullopt;
  return number;
}

// Four bytes or sixteen, or none for a name.
std::string IpBytes(const std::string& host) {
  std::string bytes(sizeof(in6_addr), '\0');
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return bytes.substr(0, sizeof(in_addr));
  return inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1 ? bytes : "";
}

// `network` is like "10.0.0.0/8".
bool IsInNetwork(const std::string& host, const std::string& network) {
  const size_t slash = network.find('/');
  const std::string own = IpBytes(host);
  const std::string base = IpBytes(network.substr(0, slash));
  const auto bits = ParseNumber(network.substr(slash + 1), 8 * static_cast<int>(base.size()));
  if (own.empty() || own.size() != base.size() || !bits) return false;
  for (int bit = 0; bit < *bits; ++bit) {
    if (((own[bit / 8] ^ base[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

bool Exempts(std::string entry, const Address& address) {
  if (entry == "*") return true;
  if (entry.find('/') != kNone) return IsInNetwork(address.host, entry);
  entry.erase(0, entry.find_first_not_of("*."));
  const auto is_within = [&](const std::string& name) {
    return name == entry || name.ends_with(Cat('.', entry));
  };
  return !entry.empty() && (is_within(address.host) || is_within(address.Text()));
}

bool IsExempt(const Address& address) {
  const auto variable = FirstVariable({"no_proxy", "NO_PROXY"});
  const std::string list = variable ? LowerCase(variable->value) : "";
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find_first_of(", ", start), list.size());
    if (Exempts(list.substr(start, end - start), address)) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

std::optional<Url> Url::Parse(std::string_view text) {
  const size_t scheme_end = text.find("://");
  const std::string scheme = LowerCase(text.substr(0, scheme_end));
  if (scheme_end == kNone || (scheme != "http" && scheme != "https")) return std::nullopt;
  text = text.substr(0, text.find('#')).substr(scheme_end + 3);
  std::string_view host = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(host.size());

  Url url{.is_secure = scheme == "https"};
  url.target = Cat(text.starts_with('/') ? "" : "/", PercentEncode(text, "!$%&'()*+,/:;=?@[]"));
  if (const size_t at = host.rfind('@'); at != kNone) {
    url.credentials = PercentDecode(host.substr(0, at));
    host.remove_prefix(at + 1);
  }
  std::optional<int> port = DefaultPort(url.is_secure);
  if (const size_t colon = host.rfind(':'); colon != kNone && !host.ends_with(']')) {
    port = ParseNumber(host.substr(colon + 1), 65535);
    host = host.substr(0, colon);
  }
  const bool is_ipv6 = host.starts_with('[') && host.ends_with(']');
  if (is_ipv6) host = host.substr(1, host.size() - 2);
  const auto is_allowed = [&](char character) {
    return IsPlain(character, is_ipv6 ? ":." : "-._");
  };
  if (!port || host.empty() || !std::ranges::all_of(host, is_allowed)) return std::nullopt;
  url.address = {.host = LowerCase(host), .port = *port};
  return url;
}

std::optional<Url> Url::Follow(std::string_view location) const {
  if (location.empty()) return std::nullopt;
  if (location.find(':') < location.find_first_of("/?#")) return Parse(location);
  if (location.starts_with("//")) return Parse(Cat(is_secure ? "https:" : "http:", location));
  if (location.starts_with('/')) return Parse(Cat(Origin(), location));
  std::string path = target.substr(0, target.find('?'));
  if (!location.starts_with('?')) path.resize(path.rfind('/') + 1);
  return Parse(Cat(Origin(), path, location));
}

std::string Url::Authority() const {
  const std::string text = address.Text();
  return text.substr(0, address.port == DefaultPort(is_secure) ? text.rfind(':') : kNone);
}

std::string Url::Origin() const { return Cat(is_secure ? "https://" : "http://", Authority()); }

std::string Url::BasicAuthorization() const {
  std::string base64((credentials.size() + 2) / 3 * 4 + 1, '\0');
  base64.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(base64.data()),
                                reinterpret_cast<const unsigned char*>(credentials.data()),
                                static_cast<int>(credentials.size())));
  return Cat("Basic ", base64);
}

std::string PercentDecode(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const bool may_be_escape = text.size() >= 3 && text.front() == '%';
    const auto code = may_be_escape ? ParseNumber(text.substr(1, 2), 255, 16) : std::nullopt;
    out += code ? static_cast<char>(*code) : text.front();
    text.remove_prefix(code ? 3 : 1);
  }
  return out;
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string out;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (IsPlain(character, "-._~") || kept.find(character) != kNone) {
      out += character;
    } else {
      out += {'%', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return out;
}

std::optional<Url> ProxyFor(const Url& url) {
  const auto variable =
      url.is_secure ? FirstVariable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                    : FirstVariable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (!variable || IsExempt(url.address)) return std::nullopt;
  const bool has_scheme = variable->value.find("://") != kNone;
  std::optional<Url> proxy = Url::Parse(Cat(has_scheme ? "" : "http://", variable->value));
  if (!proxy || proxy->is_secure) {  // The value is not shown, as it may hold a password.
    throw BadInput(variable->name, " must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
  }
  return proxy;
}

}  // namespace reprofarm
