#include "dashboard/status_page.h"

#include <absl/strings/escaping.h>

#include <charconv>

#include "base/embedded.h"
#include "base/error.h"
#include "coordinator/reader.h"
#include "dashboard/pages.h"

namespace reprofarm {
namespace {

HttpResponse Respond(int status, std::string_view type, std::string body) {
  return {.status = status,
          .headers = {{"Content-Type", Cat(type, "; charset=utf-8")},
                      {"Content-Security-Policy",
                       "default-src 'none'; style-src 'self'; img-src data:"},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Cache-Control", "no-store"}},
          .body = std::move(body)};
}

std::string TokenOf(const std::string& authorization) {
  std::string value = authorization.substr(authorization.find(' ') + 1);
  std::string user_and_password;
  if (authorization.starts_with("Basic ") && absl::Base64Unescape(value, &user_and_password)) {
    return user_and_password.substr(user_and_password.find(':') + 1);
  }
  return value;
}

HttpResponse Route(FarmReader& reader, std::string_view path) {
  if (path == "/")
    return Respond(200, "text/html", RenderOverview(reader.Runs({}), reader.Devices()));
  if (path == "/style.css") {
    return Respond(200, "text/css", std::string(EmbeddedFile("dashboard/assets/style.css")));
  }
  constexpr std::string_view kRuns = "/runs/";
  int64_t run = 0;
  if (path.starts_with(kRuns) &&
      std::from_chars(path.begin() + kRuns.size(), path.end(), run).ptr == path.end()) {
    return Respond(200, "text/html", RenderRun(reader.Report(run)));
  }
  throw Error(ErrorKind::kNotFound, "there is no such page");
}

HttpResponse Refusal(const Error& error) {
  if (error.kind() != ErrorKind::kDenied) {
    return Respond(error.kind() == ErrorKind::kNotFound ? 404 : 500, "text/plain",
                   Cat(error.what(), '\n'));
  }
  HttpResponse response =
      Respond(401, "text/plain", "Give the token in viewer.credentials as the password.\n");
  response.headers["WWW-Authenticate"] = "Basic realm=\"reprofarm\"";
  return response;
}

}  // namespace

void ServeStatusPage(HttpServer& server, FarmReader& reader, bool is_public) {
  const bool needs_token = !is_public && !server.IsLoopback();
  server.Serve([&reader, needs_token](const HttpRequest& request) {
    try {
      if (needs_token) reader.Authorize(TokenOf(request.authorization), Role::kViewer);
      return Route(reader, request.path);
    } catch (const Error& error) {
      return Refusal(error);
    } catch (const std::exception& error) {
      return Refusal(Error(ErrorKind::kInternal, error.what()));
    }
  });
}

}  // namespace reprofarm
