// The status page's routes, and who may see them.
#pragma once

#include "dashboard/http_server.h"

namespace reprofarm {

class FarmReader;

// Starts `server` on the page. Beyond loopback it asks for the viewer's token, as a bearer token or
// a password, unless `is_public`. The reader must outlive the server.
void ServeStatusPage(HttpServer& server, FarmReader& reader, bool is_public);

}  // namespace reprofarm
