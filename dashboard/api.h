// The read-only JSON API. docs/status.md lists its routes.
#pragma once

#include <span>

#include "dashboard/request.h"

namespace reprofarm {

std::span<const Route> ApiRoutes();
std::string ApiError(const std::string& message);

}  // namespace reprofarm
