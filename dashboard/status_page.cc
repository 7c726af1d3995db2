#include "dashboard/status_page.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <array>

#include "base/crypto.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/format/encoding.h"
#include "base/format/hex.h"
#include "base/format/printable.h"
#include "base/log.h"
#include "base/net/url.h"
#include "coordinator/server/coordinator.h"
#include "dashboard/api.h"
#include "dashboard/metrics.h"
#include "dashboard/pages/pages.h"

namespace reprofarm {
namespace {

constexpr std::string_view kHtml = "text/html";
constexpr std::string_view kJson = "application/json";
constexpr std::string_view kText = "text/plain";
constexpr const char* kTokenKey = "token";

constexpr auto kPages = std::to_array<Route>({
    {"/", RenderOverview},
    {"/runs", RenderRuns},
    {"/runs/*", RenderRun},
    {"/findings", RenderFindings},
    {"/findings/*", RenderFinding},
    {"/devices", RenderDevices},
    {"/devices/*", RenderDevice},
    {"/devices/*/cases/*", RenderDeviceCase},
    {"/cases/*", RenderCase},
    {"/compare", RenderComparison},
});
constexpr std::array kDownloads = {Route{"/runs/*/report.html", RenderRunForDownload}};

HttpResponse Respond(int status, std::string_view type, std::string body) {
  return {.status = status,
          .headers = {{"Content-Type", Cat(type, "; charset=utf-8")},
                      {"Content-Security-Policy",
                       "default-src 'none'; style-src 'self'; script-src 'self'; "
                       "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'"},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "no-referrer"},
                      {"Cache-Control", "no-store"}},
          .body = std::move(body)};
}

std::string TokenOf(const std::string& authorization) {
  std::string value = authorization.substr(authorization.find(' ') + 1);
  std::string user_and_password;
  if (LowerCase(authorization).starts_with("basic ") &&
      absl::Base64Unescape(value, &user_and_password)) {
    return user_and_password.substr(user_and_password.find(':') + 1);
  }
  return value;
}

std::string CookieOf(const HttpRequest& http, const std::string& name) {
  const std::vector<std::string> cookies = absl::StrSplit(http.cookies, "; ");
  for (const std::string& cookie : cookies) {
    if (cookie.starts_with(name + '=')) return PercentDecode(cookie.substr(name.size() + 1));
  }
  return "";
}

bool HasRole(FarmReader& reader, const std::string& token, v1::Role role) {
  try {
    reader.Authorize(token, role);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDenied) throw;
    return false;
  }
}

// The redirect takes the token out of the address bar. A browser sends the cookie to every port of
// the host, so it never holds a token that can do more than read.
HttpResponse SignIn(FarmReader& reader, const std::string& token, const std::string& cookie_name) {
  reader.Authorize(token, v1::ROLE_VIEWER);
  if (HasRole(reader, token, v1::ROLE_OPERATOR)) {
    throw BadInput("an operator's token cannot sign in by a link; use that of viewer.credentials");
  }
  HttpResponse response = Respond(303, kText, "");
  response.headers["Location"] = "/";
  response.headers["Set-Cookie"] =
      Cat(cookie_name, '=', PercentEncode(token), "; Path=/; HttpOnly; SameSite=Lax");
  return response;
}

// The Host is checked because any web site can point its own name at loopback, and read from there.
bool IsLocalName(const std::string& host) {
  const std::string name = LowerCase(host.substr(0, host.find(':')));
  return name == "localhost" || name.starts_with('[') ||
         name.find_first_not_of("0123456789.") == std::string::npos;
}

std::optional<std::string> Dispatch(std::span<const Route> routes, Request request) {
  const std::vector<std::string> given = absl::StrSplit(request.path, '/');
  for (const Route& route : routes) {
    const std::vector<std::string> wanted = absl::StrSplit(std::string(route.pattern), '/');
    const auto fits = [](const std::string& part, const std::string& pattern) {
      return pattern == "*" ? !part.empty() : part == pattern;
    };
    if (!std::ranges::equal(given, wanted, fits)) continue;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] != "*") continue;
      std::string& argument = request.arguments.emplace_back(PercentDecode(given[i]));
      if (argument.ends_with(kDotsMark)) argument.pop_back();
    }
    return route.answer(request);
  }
  return std::nullopt;
}

// Answers the paths that need no token, since they tell nothing about the fleet.
std::optional<HttpResponse> AnswerAnyone(Coordinator& coordinator, const std::string& path) {
  if (path == "/healthz") {
    return coordinator.CommitFailure().empty()
               ? Respond(200, kText, "ok\n")
               : Respond(503, kText, "results cannot be committed; see the coordinator's log\n");
  }
  if (path != "/style.css" && path != "/app.js") return std::nullopt;
  return Respond(200, path.ends_with(".css") ? "text/css" : "text/javascript",
                 std::string(EmbeddedFile("dashboard/assets" + path)));
}

HttpResponse AnswerViewer(Coordinator& coordinator, const Request& request) {
  if (request.path == "/metrics") {
    return Respond(200, "text/plain; version=0.0.4",
                   RenderMetrics(request.reader, coordinator.CommitFailure().empty()));
  }
  if (auto body = Dispatch(kPages, request)) return Respond(200, kHtml, std::move(*body));
  if (auto body = Dispatch(ApiRoutes(), request)) return Respond(200, kJson, std::move(*body));
  if (auto body = Dispatch(kDownloads, request)) {
    HttpResponse response = Respond(200, kHtml, std::move(*body));
    response.headers["Content-Disposition"] = "attachment";
    return response;
  }
  throw Error(ErrorKind::kNotFound, "there is no such page");
}

HttpResponse Refusal(const Error& error, const std::string& path) {
  int status = 500;
  if (error.kind() == ErrorKind::kBadInput) status = 400;
  if (error.kind() == ErrorKind::kDenied) status = 401;
  if (error.kind() == ErrorKind::kNotFound) status = 404;
  const std::string message =
      status == 401 ? "give the token in viewer.credentials as the password, or as a bearer token"
                    : Printable(error.what());
  if (status == 500) LogWarning("cannot serve ", Printable(path, 100), ": ", message);
  HttpResponse response = path.starts_with("/api/")
                              ? Respond(status, kJson, ApiError(message))
                              : Respond(status, kHtml, RenderError(status, message));
  if (status == 401) response.headers["WWW-Authenticate"] = "Basic realm=\"reprofarm\"";
  return response;
}

}  // namespace

void ServeStatusPage(HttpServer& server, Coordinator& coordinator, bool is_public) {
  // Farms that are seen under one host name share a browser's cookies, so each has its own.
  const std::string cookie_name =
      "reprofarm-" + ShortHex(Sha256::Of(coordinator.address().Text() + server.address().Text()));
  server.Serve([&coordinator, is_public, cookie_name,
                is_local = server.IsLoopback()](const HttpRequest& http) {
    const size_t mark = http.target.find('?');
    const Request request{
        .reader = coordinator.reader(),
        .path = http.target.substr(0, mark),
        .query = mark == std::string::npos ? Query() : Query(http.target.substr(mark + 1))};
    try {
      if (auto response = AnswerAnyone(coordinator, request.path)) return std::move(*response);
      if (is_public) return AnswerViewer(coordinator, request);
      const std::string linked = request.path == "/" ? request.query.Text(kTokenKey) : "";
      if (!linked.empty()) return SignIn(request.reader, linked, cookie_name);
      // A proxy's requests come over loopback too, so only the metrics are open to loopback.
      const bool is_admitted =
          request.path == "/metrics"
              ? is_local && IsLocalName(http.host)
              : HasRole(request.reader, CookieOf(http, cookie_name), v1::ROLE_VIEWER);
      if (!is_admitted) request.reader.Authorize(TokenOf(http.authorization), v1::ROLE_VIEWER);
      return AnswerViewer(coordinator, request);
    } catch (const Error& error) {
      return Refusal(error, request.path);
    } catch (const std::exception& error) {
      return Refusal(Error(ErrorKind::kInternal, error.what()), request.path);
    }
  });
}

std::string SignInLink(const HttpServer& server, const std::string& token) {
  return Cat("http://", server.address().Text(), "/?", kTokenKey, '=', PercentEncode(token));
}

}  // namespace reprofarm
