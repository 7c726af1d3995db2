// The two requests that a pull makes of the hub, and what their answers mean.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/net/http_client.h"
#include "model/hub/hub.h"
#include "model/hub/hub_file.h"
#include "model/hub/settings.h"

namespace reprofarm {

// Speaks of one repository at one commit: the one that the hub's first answer names. Each call is
// one try, and only ErrorKind::kUnavailable is worth another.
class HubClient {
 public:
  struct Lookup {
    std::optional<HubFile> file;
    // The hub itself said that the file does not exist. A mirror's bare 404 proves less.
    bool is_surely_absent = false;
  };

  struct Body {
    HttpCall call;
    int64_t offset = 0;  // Where in the file it starts.
  };

  HubClient(HubName name, HubSettings settings);

  const Url& endpoint() const { return settings_.endpoint; }
  // How long the last answer asked to be left alone.
  Duration asked_pause() const { return asked_pause_; }

  Lookup Find(const std::string& file_name);
  // The file from `offset` on, or from its start if the server cannot do that.
  Body Open(const HubFile& file, int64_t offset);

 private:
  struct Hop;

  Hop FirstHop(const std::string& file_name, const char* method, Duration timeout) const;
  HttpCall Send(const Hop& hop);
  void Follow(const HttpCall& redirect, Hop& hop) const;
  HubFile Describe(const std::string& file_name, const std::string& commit, std::string_view etag,
                   std::string_view size);
  Error Refusal(const HttpCall& call, const Hop& hop, const std::string& file_name) const;
  // A server's words, fit for a message.
  std::string Quote(std::string_view text) const;

  HubName name_;
  HubSettings settings_;
  std::string commit_;  // Empty until it is known.
  Duration asked_pause_{};
};

}  // namespace reprofarm
