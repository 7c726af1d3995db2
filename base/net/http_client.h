// A synchronous HTTP/1.1 client. It follows no redirect and repeats no request.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/format/quantities.h"
#include "base/net/url.h"

namespace reprofarm {

// Sends one request and reads its response on a new connection, through ProxyFor(url) if it is set.
// A network failure throws ErrorKind::kUnavailable. An untrusted certificate, or a proxy's refusal,
// throws ErrorKind::kDenied. No message shows more of the request than its URL's origin.
class HttpCall {
 public:
  struct Request {
    std::string method = "GET";
    Url url;
    std::map<std::string, std::string> headers;  // They must not hold line breaks.
    std::string body;
    Duration timeout{};  // The call fails if the peer is silent for this long.
  };

  // Returns once the response's headers have arrived.
  explicit HttpCall(const Request& request);
  HttpCall(HttpCall&&) noexcept;
  HttpCall& operator=(HttpCall&&) noexcept;
  ~HttpCall();

  int status() const;
  // Returns "" if the response has no such header. The name's case does not matter.
  std::string Header(std::string_view name) const;
  // How long the server asks the client to wait, in seconds of Retry-After or, with status 429, of
  // RateLimit. Zero if it does not say.
  Duration AskedPause() const;
  // Returns the next piece of the body, or "" at its end. The piece is valid until the next call.
  std::string_view Read();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace reprofarm
