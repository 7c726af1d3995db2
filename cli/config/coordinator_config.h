// The coordinator's --config, in TOML.
#pragma once

#include <vector>

#include "base/system/files.h"
#include "coordinator/notify/notifier.h"

namespace reprofarm {

// Throws ErrorKind::kBadInput with the line. No message shows a webhook's URL, which is a secret.
std::vector<Webhook> ReadCoordinatorConfig(const Path& path);

}  // namespace reprofarm
