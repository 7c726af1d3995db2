#include "base/net/address.h"

#include <charconv>

#include "base/error.h"

namespace reprofarm {

Address Address::Parse(std::string_view text) {
  constexpr int kHighestPort = 65535;
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  int port = -1;
  const char* end = std::from_chars(digits.begin(), digits.end(), port).ptr;
  if (host.empty() || end != digits.end() || port < 0 || port > kHighestPort) {
    throw BadInput('"', text, "\" is not an address; write HOST:PORT, such as 127.0.0.1:7420");
  }
  return {.host = std::string(host), .port = port};
}

std::string Address::Text() const {
  return host.find(':') == std::string::npos ? Cat(host, ':', port) : Cat('[', host, "]:", port);
}

}  // namespace reprofarm
