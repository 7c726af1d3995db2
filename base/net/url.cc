#include "base/net/url.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/url.hpp>
#include <charconv>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/net/address.h"
#include "base/system/environment.h"

namespace reprofarm {
namespace {

namespace urls = boost::urls;

constexpr size_t kNone = std::string_view::npos;

int DefaultPort(bool is_secure) { return is_secure ? 443 : 80; }

// Returns nothing unless the whole text is a number from 0 to `most`.
std::optional<int> ParseNumber(std::string_view text, int most) {
  int number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  if (end != text.end() || number < 0 || number > most) return std::nullopt;
  return number;
}

// Returns the 4 or 16 bytes of an IP address, or nothing for a host name.
std::string IpBytes(const std::string& host) {
  std::string bytes(sizeof(in6_addr), '\0');
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return bytes.substr(0, sizeof(in_addr));
  return inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1 ? bytes : "";
}

// `network` has the form "10.0.0.0/8".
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

// Boost.URL accepts only RFC 3986, but real URLs hold spaces, brackets, stray "%" signs and "@" in
// passwords. So this escapes everything but the delimiters, even "%", and decoding any part of the
// result gives back the original bytes. The dots of a host name are escaped too, because Boost 1.81
// would end "127.0.0.1.example.com" after the address. The fragment is dropped.
std::optional<urls::url> ParseEscaped(std::string_view text) {
  constexpr std::string_view kDelimiters = "+/:?";
  text = text.substr(0, text.find('#'));
  std::string escaped;
  const size_t slashes = text.find_first_of("/?");
  if (slashes != kNone && text.substr(slashes, 2) == "//" &&
      (slashes == 0 || text[slashes - 1] == ':')) {
    const size_t end = std::min(text.find_first_of("/?", slashes + 2), text.size());
    const size_t start = text.find_last_of("/@", end - 1) + 1;
    const std::string_view host = text.substr(start, end - start);
    escaped =
        Cat(PercentEncode(text.substr(0, start - 1), kDelimiters), text[start - 1],
            host.starts_with('[')
                ? std::string(host)
                : urls::encode(host, urls::grammar::lut_chars(urls::grammar::alnum_chars) + ':'));
    text.remove_prefix(end);
  }
  const auto url = urls::parse_uri_reference(escaped += PercentEncode(text, kDelimiters));
  if (!url) return std::nullopt;
  // Boost 1.81 takes the "x" of "//host:80x" for a path.
  if (url->has_authority() && !url->path().empty() && !url->is_path_absolute()) return std::nullopt;
  return urls::url(*url);
}

std::optional<Url> ToHttpUrl(const urls::url_view& url) {
  constexpr auto kHostCharacters = urls::unreserved_chars - '~';
  const bool is_secure = url.scheme_id() == urls::scheme::https;
  const std::string host = LowerCase(url.host_address());
  // Boost 1.81's port_number() wraps around.
  const auto port = url.has_port() ? ParseNumber(url.port(), 65535) : DefaultPort(is_secure);
  const bool is_host_valid = url.host_type() == urls::host_type::ipv6 ||
                             (url.host_type() == urls::host_type::name && !host.empty() &&
                              std::ranges::all_of(host, kHostCharacters));
  if ((!is_secure && url.scheme_id() != urls::scheme::http) || !port || !is_host_valid)
    return std::nullopt;
  // The target keeps its own escapes, since a signed URL must be sent as it was spelt.
  const std::string target = boost::replace_all_copy(
      PercentEncode(url.encoded_target().decode(), "!$&'()*+,/:;=?@[]"), "%25", "%");
  return Url{.is_secure = is_secure,
             .address = {.host = host, .port = *port},
             .target = Cat(target.starts_with('/') ? "" : "/", target),
             .credentials = PercentDecode(url.userinfo())};
}

}  // namespace

std::optional<Url> Url::Parse(std::string_view text) {
  const std::optional<urls::url> url = ParseEscaped(text);
  return url ? ToHttpUrl(*url) : std::nullopt;
}

std::optional<Url> Url::Follow(std::string_view location) const {
  std::optional<urls::url> url = ParseEscaped(Origin() + target);
  const std::optional<urls::url> reference = ParseEscaped(location);
  if (location.empty() || !url || !reference || !url->resolve(*reference)) return std::nullopt;
  // Boost 1.81 keeps wrong decoded sizes after resolve(), so the result is parsed again.
  const auto resolved = urls::parse_uri(url->buffer());
  return resolved ? ToHttpUrl(*resolved) : std::nullopt;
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
  std::string valid;
  for (size_t i = 0; i < text.size(); ++i) {
    valid += text[i];
    if (text[i] == '%' && !urls::make_pct_string_view(text.substr(i, 3))) valid += "25";
  }
  return urls::pct_string_view(valid).decode();
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  return urls::encode(text, urls::unreserved_chars + std::string(kept).c_str());
}

std::map<std::string, std::string> ParseQuery(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  const std::string escaped = PercentEncode(spaced, "&=");  // See ParseEscaped.
  std::map<std::string, std::string> values;
  for (const auto& pair : urls::params_encoded_view(escaped)) {
    if (pair.value.empty()) continue;
    values[PercentDecode(pair.key.decode())] = PercentDecode(pair.value.decode());
  }
  return values;
}

std::optional<Url> ProxyFor(const Url& url) {
  const auto variable =
      url.is_secure ? FirstVariable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                    : FirstVariable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (!variable || IsExempt(url.address)) return std::nullopt;
  const bool has_scheme = variable->value.find("://") != kNone;
  std::optional<Url> proxy = Url::Parse(Cat(has_scheme ? "" : "http://", variable->value));
  if (!proxy || proxy->is_secure) {  // The error omits the value, which may hold a password.
    throw BadInput(variable->name, " must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
  }
  return proxy;
}

}  // namespace reprofarm
