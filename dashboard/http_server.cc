#include "dashboard/http_server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <thread>
#include <utility>

#include "base/error.h"

namespace reprofarm {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr std::chrono::seconds kExchangeLimit{30};

// One request and its response. Beast's parser refuses headers of more than 8 KiB.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Tcp::socket socket, const HttpServer::Handler& handler)
      : stream_(std::move(socket)), handler_(handler) {}

  void Start() {
    stream_.expires_after(kExchangeLimit);
    http::async_read_header(stream_, buffer_, parser_,
                            [self = shared_from_this()](const error_code& failure, size_t) {
                              if (!failure) self->Respond();
                            });
  }

 private:
  HttpResponse Answer() const {
    const auto& request = parser_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return {.status = 405, .headers = {{"Allow", "GET, HEAD"}}};
    }
    const std::string target(request.target());
    return handler_({.path = target.substr(0, target.find('?')),
                     .authorization = std::string(request[http::field::authorization])});
  }

  void Respond() {
    HttpResponse answer = Answer();
    response_.result(answer.status);
    response_.keep_alive(false);
    for (const auto& [name, value] : answer.headers) response_.set(name, value);
    response_.content_length(answer.body.size());
    if (parser_.get().method() != http::verb::head) response_.body() = std::move(answer.body);
    // The connection closes when the last handler lets go of this object.
    http::async_write(stream_, response_,
                      [self = shared_from_this()](const error_code&, size_t) {});
  }

  boost::beast::tcp_stream stream_;
  const HttpServer::Handler& handler_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

Tcp::acceptor Bind(asio::io_context& context, const Address& address) {
  try {
    const Tcp::endpoint endpoint =
        *Tcp::resolver(context).resolve(address.host, Cat(address.port)).begin();
    return {context, endpoint};
  } catch (const boost::system::system_error& error) {
    throw Error(ErrorKind::kInUse, "cannot serve the page on ", address.Text(), ": ",
                error.code().message(), "; change --http");
  }
}

}  // namespace

struct HttpServer::Listener {
  explicit Listener(const Address& address)
      : acceptor(Bind(context, address)), endpoint(acceptor.local_endpoint()) {}

  // A failure, such as a lack of descriptors, would come straight back, so it waits a moment.
  void Accept() {
    acceptor.async_accept([this](const error_code& failure, Tcp::socket socket) {
      if (!failure) std::make_shared<Exchange>(std::move(socket), handler)->Start();
      pause.expires_after(std::chrono::milliseconds(failure ? 100 : 0));
      pause.async_wait([this](const error_code&) { Accept(); });
    });
  }

  Handler handler;
  asio::io_context context;
  Tcp::acceptor acceptor;
  Tcp::endpoint endpoint;
  asio::steady_timer pause{context};
  std::jthread thread;
};

HttpServer::HttpServer(const Address& address) : listener_(std::make_unique<Listener>(address)) {}

HttpServer::~HttpServer() { listener_->context.stop(); }

Address HttpServer::address() const {
  return {.host = listener_->endpoint.address().to_string(), .port = listener_->endpoint.port()};
}

bool HttpServer::IsLoopback() const { return listener_->endpoint.address().is_loopback(); }

void HttpServer::Serve(Handler handler) {
  listener_->handler = std::move(handler);
  listener_->Accept();
  listener_->thread = std::jthread([this] { listener_->context.run(); });
}

}  // namespace reprofarm
