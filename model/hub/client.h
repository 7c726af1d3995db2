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

// A client for one repository at one commit: the one that the hub's first answer names. Each call
// makes one attempt, and only ErrorKind::kUnavailable is worth retrying.
class HubClient {
 public:
  struct Lookup {
    std::optional<HubFile> file;
    // The hub itself said that the file does not exist. A mirror's bare 404 proves less.
    bool is_surely_absent = false;
  };

  struct Body {
    HttpCall call;
    int64_t offset = 0;  // The offset in the file at which the body starts.
  };

  HubClient(HubName name, HubSettings settings);

  const Url& endpoint() const { return settings_.endpoint; }
  // The pause that the last answer asked for.
  Duration asked_pause() const { return asked_pause_; }
  // Whether the last answer said that there have been too many requests.
  bool is_limited() const { return is_limited_; }
  bool has_token() const { return !settings_.token.empty(); }

  Lookup Find(const std::string& file_name);
  // Opens the file from `offset` on, or from its start if the server ignores the range.
  Body Open(const HubFile& file, int64_t offset);

 private:
  struct Hop;

  Hop FirstHop(const std::string& file_name, const char* method, Duration timeout) const;
  HttpCall Send(const Hop& hop);
  void Follow(const HttpCall& redirect, Hop& hop) const;
  HubFile Describe(const std::string& file_name, const std::string& commit, std::string_view etag,
                   std::string_view size);
  Error Refusal(const HttpCall& call, const Hop& hop, const std::string& file_name) const;
  // Makes a server's text safe for an error message, and hides it if it holds the token.
  std::string Quote(std::string_view text) const;

  HubName name_;
  HubSettings settings_;
  std::string commit_;  // Empty until it is known.
  Duration asked_pause_{};
  bool is_limited_ = false;
};

}  // namespace reprofarm
