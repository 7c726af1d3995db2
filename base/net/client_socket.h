// An outgoing TCP connection, with or without TLS.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/format/quantities.h"
#include "base/net/address.h"
#include "base/system/files.h"

struct ssl_st;

namespace reprofarm {

// For one thread at a time, in a process that ignores SIGPIPE. A failure, or a peer that is silent
// for `timeout`, throws ErrorKind::kUnavailable with a message that starts with `peer`.
class ClientSocket {
 public:
  ClientSocket(const Address& address, std::string peer, Duration timeout);

  // Throws ErrorKind::kDenied unless a trusted authority has certified the other end as `host`. The
  // authorities are the system's, or those that REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, SSL_CERT_FILE
  // and SSL_CERT_DIR named when the process first used TLS.
  void StartTls(const std::string& host);

  void Send(std::string_view bytes);
  // The number of bytes that came. Zero once the peer has closed the connection.
  size_t Receive(std::span<char> buffer);

  template <typename... Parts>
  Error Failure(const Parts&... parts) const {
    return Error(ErrorKind::kUnavailable, peer_, ": ", parts...);
  }

 private:
  // After a call that returned `result` and moved nothing: waits until it is worth repeating.
  void AwaitRetry(int result, int16_t event) const;

  std::string peer_;
  Duration timeout_;
  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace reprofarm
