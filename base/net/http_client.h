// A synchronous HTTP/1.1 client. It follows no redirect and repeats no request.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/format/quantities.h"
#include "base/net/url.h"

namespace reprofarm {

// One request and its answer, on a connection of their own, through ProxyFor(url) if there is one.
// A network failure throws ErrorKind::kUnavailable. An untrusted certificate, or a proxy's refusal,
// throws ErrorKind::kDenied. No message shows more of the request than its URL's origin.
class HttpCall {
 public:
  struct Request {
    std::string method = "GET";
    Url url;
    std::map<std::string, std::string> headers;  // Free of line breaks.
    std::string body;
    Duration timeout{};  // The longest silence.
  };

  // Returns once the answer's headers have come.
  explicit HttpCall(const Request& request);
  HttpCall(HttpCall&&) noexcept;
  HttpCall& operator=(HttpCall&&) noexcept;
  ~HttpCall();

  int status() const;
  // Empty if the answer has no such header. The name's case does not matter.
  std::string Header(std::string_view name) const;
  // The next piece of the body, valid until the next call. Empty at the end.
  std::string_view Read();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace reprofarm
