#include "base/net/http_client.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "base/format/encoding.h"
#include "base/net/client_socket.h"

namespace reprofarm {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

constexpr size_t kMaxHeaderBytes = size_t{64} << 10;
constexpr size_t kReceiveBytes = size_t{64} << 10;

std::string RequestText(std::string_view method, std::string_view target, std::string_view host,
                        const std::map<std::string, std::string>& headers) {
  std::string text = Cat(method, ' ', target, " HTTP/1.1\r\nHost: ", host, "\r\n");
  for (const auto& [name, value] : headers) text += Cat(name, ": ", value, "\r\n");
  return text + "\r\n";
}

// Reads one response from a socket. It uses only Beast's parser, as the streams compile slowly.
class Answer final : private http::basic_parser<false> {
 public:
  // Reads up to the end of the headers.
  Answer(ClientSocket& socket, bool has_body) : socket_(socket) {
    header_limit(kMaxHeaderBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
    skip(!has_body);
    while (!is_header_done()) Advance();
  }

  int status() const { return status_; }

  std::string Header(std::string_view name) const {
    const auto found = headers_.find(LowerCase(name));
    return found == headers_.end() ? "" : found->second;
  }

  std::string_view Read() {
    piece_.clear();
    while (piece_.empty() && !is_done()) Advance();
    return piece_;
  }

 private:
  // Parses some of the received bytes, or else waits for more.
  void Advance() {
    error_code failure = http::error::need_more;
    if (!unparsed_.empty()) {
      failure = {};
      unparsed_.erase(0,
                      put(boost::asio::const_buffer(unparsed_.data(), unparsed_.size()), failure));
    }
    if (!failure) return;
    if (failure != http::error::need_more || unparsed_.size() > kMaxHeaderBytes) {
      throw socket_.Failure("its answer is not valid HTTP: ", failure.message());
    }
    const size_t count = socket_.Receive(received_);
    unparsed_.append(received_.data(), count);
    if (count > 0) return;
    if (is_header_done()) {  // A body of no stated length ends with the connection.
      failure = {};
      put_eof(failure);
    }
    if (failure) throw socket_.Failure("the connection was cut");
  }

  void on_response_impl(int status, Text /*reason*/, int /*version*/, error_code&) override {
    status_ = status;
  }
  void on_field_impl(http::field, Text name, Text value, error_code&) override {
    headers_.emplace(LowerCase(name), value);
  }
  size_t on_body_impl(Text body, error_code&) override {
    piece_.append(body.data(), body.size());
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text body, error_code& failure) override {
    return on_body_impl(body, failure);
  }
  void on_request_impl(http::verb, Text, Text, int, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  ClientSocket& socket_;
  std::string received_ = std::string(kReceiveBytes, '\0');
  std::string unparsed_;
  int status_ = 0;
  std::map<std::string, std::string> headers_;
  std::string piece_;
};

std::map<std::string, std::string> ProxyHeaders(const Url& proxy) {
  if (proxy.credentials.empty()) return {};
  return {{"Proxy-Authorization", proxy.BasicAuthorization()}};
}

Error ProxyRefusal(const Url& proxy, const Url& url, int status) {
  return Error(status >= 500 ? ErrorKind::kUnavailable : ErrorKind::kDenied, "the proxy ",
               proxy.Origin(), " answered HTTP ", status, " for ", url.Origin(), "; check ",
               url.is_secure ? "https_proxy" : "http_proxy", ", or add the host to no_proxy");
}

// Connects, sends the request, and returns the connection.
ClientSocket Send(const HttpCall::Request& request, const std::optional<Url>& proxy) {
  const Url& url = request.url;
  ClientSocket socket(proxy ? proxy->address : url.address,
                      proxy ? Cat(url.Origin(), " through ", proxy->Origin()) : url.Origin(),
                      request.timeout);
  std::string target = url.target;
  std::map<std::string, std::string> headers = request.headers;
  headers.emplace("Connection", "close");
  headers.emplace("Accept-Encoding", "identity");
  if (!request.body.empty()) headers.emplace("Content-Length", Cat(request.body.size()));
  if (proxy && url.is_secure) {
    const std::string far_end = url.address.Text();
    socket.Send(RequestText("CONNECT", far_end, far_end, ProxyHeaders(*proxy)));
    const int status = Answer(socket, /*has_body=*/false).status();
    if (status / 100 != 2) throw ProxyRefusal(*proxy, url, status);
  } else if (proxy) {
    target = url.Origin() + target;
    headers.merge(ProxyHeaders(*proxy));
  }
  if (url.is_secure) socket.StartTls(url.address.host);
  socket.Send(RequestText(request.method, target, url.Authority(), headers) + request.body);
  return socket;
}

}  // namespace

struct HttpCall::State {
  State(const Request& request, const std::optional<Url>& proxy)
      : socket(Send(request, proxy)), answer(socket, request.method != "HEAD") {
    if (proxy && answer.status() == 407) throw ProxyRefusal(*proxy, request.url, answer.status());
  }

  ClientSocket socket;
  Answer answer;
};

HttpCall::HttpCall(const Request& request)
    : state_(std::make_unique<State>(request, ProxyFor(request.url))) {}
HttpCall::HttpCall(HttpCall&&) noexcept = default;
HttpCall& HttpCall::operator=(HttpCall&&) noexcept = default;
HttpCall::~HttpCall() = default;

int HttpCall::status() const { return state_->answer.status(); }
std::string HttpCall::Header(std::string_view name) const { return state_->answer.Header(name); }

// RateLimit is written like this: "resolvers";r=0;t=55. Its t is the time until the quota is new.
Duration HttpCall::AskedPause() const {
  const auto seconds_in = [](std::string_view text) {
    uint32_t seconds = 0;
    const bool is_whole = std::from_chars(text.begin(), text.end(), seconds).ptr == text.end();
    return Duration(std::chrono::seconds(is_whole ? seconds : 0));
  };
  const Duration retry_after = seconds_in(Header("Retry-After"));
  std::string limit = Header("RateLimit");
  std::erase(limit, ' ');
  const size_t reset = limit.find(";t=");
  if (status() != 429 || reset == std::string::npos) return retry_after;
  limit.erase(0, reset + 3);
  return std::max(retry_after, seconds_in(limit.substr(0, limit.find_first_of(";,"))));
}

std::string_view HttpCall::Read() { return state_->answer.Read(); }

}  // namespace reprofarm
