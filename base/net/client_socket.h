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

// One thread at a time may use a socket, and the process must ignore SIGPIPE. If a call fails, or
// the peer is silent for `timeout`, it throws ErrorKind::kUnavailable. The message starts with
// `peer`.
class ClientSocket {
 public:
  ClientSocket(const Address& address, std::string peer, Duration timeout);

  // Throws ErrorKind::kDenied unless a trusted authority has certified the other end as `host`. The
  // authorities are the system's, or those that REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, SSL_CERT_FILE
  // and SSL_CERT_DIR named when the process first used TLS.
  void StartTls(const std::string& host);

  void Send(std::string_view bytes);
  // Returns the number of bytes received, or zero once the peer has closed the connection.
  size_t Receive(std::span<char> buffer);

  template <typename... Parts>
  Error Failure(const Parts&... parts) const {
    return Error(ErrorKind::kUnavailable, peer_, ": ", parts...);
  }

 private:
  // Waits until a call that transferred nothing can be repeated. `result` is what it returned.
  void AwaitRetry(int result, int16_t event) const;

  std::string peer_;
  Duration timeout_;
  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace reprofarm
