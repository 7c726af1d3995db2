// A host and a port.
#pragma once

#include <string>
#include <string_view>

namespace reprofarm {

struct Address {
  std::string host;  // Without the brackets of an IPv6 address.
  int port = 0;

  // "HOST:PORT" or "[IPV6]:PORT". Throws ErrorKind::kBadInput for anything else.
  static Address Parse(std::string_view text);
  std::string Text() const;
};

}  // namespace reprofarm
