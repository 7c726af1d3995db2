// Routes the HTTP requests of the status page, and checks who may see it.
#pragma once

#include "dashboard/http_server.h"

namespace reprofarm {

class Coordinator;

// Starts `server` on the pages, the API and the metrics. Unless `is_public`, they need a viewer's
// token: as a bearer token, as a password, or in the cookie that a sign-in link sets. On loopback,
// the metrics alone need none. The coordinator must outlive the server.
void ServeStatusPage(HttpServer& server, Coordinator& coordinator, bool is_public);

// The address of the overview, for a browser that is to be signed in with this viewer's token.
std::string SignInLink(const HttpServer& server, const std::string& token);

}  // namespace reprofarm
