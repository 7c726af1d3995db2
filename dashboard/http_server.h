// A small read-only HTTP server on threads of its own. Only its source file sees Boost.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/net/address.h"

namespace reprofarm {

struct HttpRequest {
  std::string target;  // The path and the query, as they were sent.
  std::string host;
  std::string authorization;
  std::string cookies;
};

struct HttpResponse {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
};

class HttpServer {
 public:
  // Answers GET and HEAD, on several threads at once. It must not throw.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // Binds the address, or throws ErrorKind::kInUse. Requests wait until Serve is called.
  explicit HttpServer(const Address& address);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // The address has the port that was actually bound.
  Address address() const;
  bool IsLoopback() const;
  void Serve(Handler handler);

 private:
  struct Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace reprofarm
