#include "dashboard/http_server.h"

#include <array>
#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/net/address.h"

namespace reprofarm {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;

constexpr uint32_t kMostHeaderBytes = 16 << 10;
constexpr int kMostConnections = 512;
constexpr int kWorkers = 4;
constexpr std::chrono::seconds kHeaderTime{10};
constexpr std::chrono::seconds kResponseTime{60};
constexpr std::chrono::seconds kLingerTime{1};

// What the exchanges of one server share.
struct Service {
  HttpServer::Handler handler;
  std::atomic<int> connections = 0;
  asio::io_context context;
  asio::thread_pool workers{kWorkers};  // It comes last, as its jobs hold sockets of the context.
};

// One request and its response. The connection closes when the last handler lets go of it.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Tcp::socket socket, Service& service) : stream_(std::move(socket)), service_(service) {
    ++service_.connections;
    parser_.header_limit(kMostHeaderBytes);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { --service_.connections; }

  void Start() {
    stream_.expires_after(kHeaderTime);
    http::async_read_header(
        stream_, buffer_, parser_,
        [self = shared_from_this()](const error_code& failure, size_t) { self->Take(failure); });
  }

 private:
  void Take(const error_code& failure) {
    const http::verb method = parser_.get().method();
    if (failure) {
      Send({.status = failure == http::error::header_limit ? 431 : 400});
    } else if (method != http::verb::get && method != http::verb::head) {
      Send({.status = 405, .headers = {{"Allow", "GET, HEAD"}}});
    } else {
      asio::post(service_.workers, [self = shared_from_this()]() mutable {
        HttpResponse answer = self->Answer();
        asio::io_context& context = self->service_.context;
        asio::post(context, [self = std::move(self), answer = std::move(answer)]() mutable {
          self->Send(std::move(answer));
        });
      });
    }
  }

  HttpResponse Answer() const {
    const auto& request = parser_.get();
    return service_.handler({.target = std::string(request.target()),
                             .host = std::string(request[http::field::host]),
                             .authorization = std::string(request[http::field::authorization]),
                             .cookies = std::string(request[http::field::cookie])});
  }

  void Send(HttpResponse answer) {
    response_.result(answer.status);
    response_.keep_alive(false);
    for (const auto& [name, value] : answer.headers) response_.set(name, value);
    response_.content_length(answer.body.size());
    if (parser_.get().method() != http::verb::head) response_.body() = std::move(answer.body);
    stream_.expires_after(kResponseTime);
    http::async_write(stream_, response_,
                      [self = shared_from_this()](const error_code& failure, size_t) {
                        if (failure) return;
                        ::shutdown(self->stream_.socket().native_handle(), SHUT_WR);
                        self->stream_.expires_after(kLingerTime);
                        self->Linger();
                      });
  }

  // Closing with input unread would reset the connection, and could lose the response.
  void Linger() {
    stream_.async_read_some(asio::buffer(unread_),
                            [self = shared_from_this()](const error_code& failure, size_t) {
                              if (!failure) self->Linger();
                            });
  }

  boost::beast::tcp_stream stream_;
  Service& service_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
  std::array<char, 4096> unread_{};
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
      : acceptor(Bind(service.context, address)), endpoint(acceptor.local_endpoint()) {}

  // After a failure it waits a moment, since one such as a lack of descriptors would recur at once.
  void Accept() {
    acceptor.async_accept([this](const error_code& failure, Tcp::socket socket) {
      if (!failure && service.connections < kMostConnections)
        std::make_shared<Exchange>(std::move(socket), service)->Start();
      pause.expires_after(std::chrono::milliseconds(failure ? 100 : 0));
      pause.async_wait([this](const error_code&) { Accept(); });
    });
  }

  Service service;
  Tcp::acceptor acceptor;
  Tcp::endpoint endpoint;
  asio::steady_timer pause{service.context};
  std::jthread thread;
};

HttpServer::HttpServer(const Address& address) : listener_(std::make_unique<Listener>(address)) {}

HttpServer::~HttpServer() { listener_->service.context.stop(); }

Address HttpServer::address() const {
  return {.host = listener_->endpoint.address().to_string(), .port = listener_->endpoint.port()};
}

bool HttpServer::IsLoopback() const { return listener_->endpoint.address().is_loopback(); }

void HttpServer::Serve(Handler handler) {
  listener_->service.handler = std::move(handler);
  listener_->Accept();
  listener_->thread = std::jthread([this] { listener_->service.context.run(); });
}

}  // namespace reprofarm
