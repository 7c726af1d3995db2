// A host and a port.
#pragma once

#include <string>
#include <string_view>

namespace reprofarm {

struct Address {
  std::string host;  // An IPv6 address has no brackets here.
  int port = 0;

  // Reads "HOST:PORT" or "[IPV6]:PORT". Throws ErrorKind::kBadInput for anything else.
  static Address Parse(std::string_view text);
  std::string Text() const;
};

}  // namespace reprofarm
