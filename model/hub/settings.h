// What the environment says about the hub, in the variables of the Hugging Face tools.
#pragma once

#include <string>

#include "base/format/quantities.h"
#include "base/net/url.h"

namespace reprofarm {

bool IsHubOffline();

struct HubSettings {
  Url endpoint;              // Its target ends with a slash.
  std::string token;         // Empty if there is none. It must never be shown.
  std::string token_source;  // The variable or the file that held it.
  Duration metadata_timeout{};
  Duration download_timeout{};

  // Throws ErrorKind::kBadInput for a value that makes no sense.
  static HubSettings FromEnvironment();
};

}  // namespace reprofarm
