#include "model/hub/client.h"

#include <algorithm>
#include <charconv>

#include "base/format/printable.h"
#include "base/version.h"

namespace reprofarm {
namespace {

constexpr int kMaxRedirects = 10;
constexpr std::chrono::seconds kLongestPause{300};  // The hub's quotas last this long.
constexpr int64_t kLargestFileBytes = int64_t{1} << 44;

bool IsRedirect(const HttpCall& call) {
  return call.status() / 100 == 3 && !call.Header("Location").empty();
}

// Returns a negative value unless the whole text is a number.
int64_t ParseCount(std::string_view text) {
  int64_t count = -1;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : -1;
}

std::string_view BareEtag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.starts_with('"')) etag.remove_prefix(1);
  if (etag.ends_with('"')) etag.remove_suffix(1);
  return etag;
}

void KeepFirst(std::string& kept, std::string value) {
  if (kept.empty()) kept = std::move(value);
}

}  // namespace

// One request in a chain of redirects.
struct HubClient::Hop {
  HttpCall::Request request;
  int redirects = 0;
  bool has_left_hub = false;
};

HubClient::HubClient(HubName name, HubSettings settings)
    : name_(std::move(name)),
      settings_(std::move(settings)),
      commit_(IsGitHash(name_.revision) ? name_.revision : "") {}

HubClient::Lookup HubClient::Find(const std::string& file_name) {
  std::string commit;
  std::string etag;
  std::string size;
  for (Hop hop = FirstHop(file_name, "HEAD", settings_.metadata_timeout);;) {
    const HttpCall call = Send(hop);
    const std::string code = call.Header("X-Error-Code");
    if (call.status() == 404 && etag.empty() && (code.empty() || code == "EntryNotFound")) {
      return {.is_surely_absent = !code.empty()};
    }
    if (call.status() != 200 && !IsRedirect(call)) throw Refusal(call, hop, file_name);
    // A redirect describes its file in X-Linked headers. The storage's own ETag may be anything.
    KeepFirst(commit, call.Header("X-Repo-Commit"));
    KeepFirst(etag, call.Header("X-Linked-Etag"));
    KeepFirst(size, call.Header("X-Linked-Size"));
    if (!IsRedirect(call)) {
      KeepFirst(etag, call.Header("ETag"));
      KeepFirst(size, call.Header("Content-Length"));
    }
    if (!IsRedirect(call) || (!commit.empty() && !etag.empty() && !size.empty())) {
      return {.file = Describe(file_name, commit, BareEtag(etag), size)};
    }
    Follow(call, hop);
    if (endpoint().is_secure && !hop.request.url.is_secure) {
      throw Error(ErrorKind::kDenied, endpoint().Origin(), " redirects to ",
                  hop.request.url.Origin(), " for the hash of ", file_name,
                  ", which cannot be trusted without https; check HF_ENDPOINT");
    }
  }
}

HubClient::Body HubClient::Open(const HubFile& file, int64_t offset) {
  Hop hop = FirstHop(file.name, "GET", settings_.download_timeout);
  if (offset > 0) hop.request.headers["Range"] = Cat("bytes=", offset, '-');
  HttpCall call = Send(hop);
  while (IsRedirect(call)) {
    Follow(call, hop);
    call = Send(hop);
  }
  if (call.status() == 200) return {.call = std::move(call)};
  if (call.status() != 206) throw Refusal(call, hop, file.name);
  if (!call.Header("Content-Range").starts_with(Cat("bytes ", offset, '-'))) {
    throw Error(ErrorKind::kUnavailable, hop.request.url.Origin(),
                ": sent another part of the file than the one asked for");
  }
  return {.call = std::move(call), .offset = offset};
}

HubClient::Hop HubClient::FirstHop(const std::string& file_name, const char* method,
                                   Duration timeout) const {
  HttpCall::Request request{.method = method, .url = endpoint(), .timeout = timeout};
  request.url.target +=
      Cat(name_.repository, "/resolve/", PercentEncode(commit_.empty() ? name_.revision : commit_),
          '/', PercentEncode(file_name, "/"));
  request.headers["User-Agent"] = Cat("reprofarm/", BuildVersion());
  if (!endpoint().credentials.empty()) {
    request.headers["Authorization"] = endpoint().BasicAuthorization();
  } else if (!settings_.token.empty()) {
    request.headers["Authorization"] = Cat("Bearer ", settings_.token);
  }
  return {.request = std::move(request)};
}

HttpCall HubClient::Send(const Hop& hop) {
  asked_pause_ = {};
  is_limited_ = false;
  HttpCall call(hop.request);
  asked_pause_ = std::min<Duration>(call.AskedPause(), kLongestPause);
  is_limited_ = call.status() == 429;
  return call;
}

void HubClient::Follow(const HttpCall& redirect, Hop& hop) const {
  std::optional<Url> next = hop.request.url.Follow(redirect.Header("Location"));
  if (!next || ++hop.redirects > kMaxRedirects) {
    throw Error(ErrorKind::kUnavailable, hop.request.url.Origin(),
                next ? ": redirects without end" : ": redirects to something that is no http URL");
  }
  // The origin includes the scheme, so a redirect from https to http also counts as leaving the
  // hub.
  if (next->Origin() != endpoint().Origin()) {
    hop.has_left_hub = true;
    hop.request.headers.erase("Authorization");
  }
  hop.request.url = *std::move(next);
}

HubFile HubClient::Describe(const std::string& file_name, const std::string& commit,
                            std::string_view etag, std::string_view size) {
  const auto bad = [&](std::string_view what, std::string_view value) {
    return BadInput(endpoint().Origin(), " gives \"", Quote(value), "\" as the ", what, " of ",
                    file_name, ", so it cannot be verified; check that HF_ENDPOINT names a hub");
  };
  if (!IsGitHash(commit) || (!commit_.empty() && commit != commit_)) throw bad("commit", commit);
  if (!IsGitHash(etag) && !IsLfsHash(etag)) throw bad("hash", etag);
  const int64_t bytes = ParseCount(size);
  if (bytes < 0 || bytes > kLargestFileBytes) throw bad("size", size);
  commit_ = commit;
  return {.name = file_name, .commit = commit, .etag = std::string(etag), .size = bytes};
}

Error HubClient::Refusal(const HttpCall& call, const Hop& hop, const std::string& file_name) const {
  const int status = call.status();
  const std::string code = call.Header("X-Error-Code");
  const std::string message = call.Header("X-Error-Message");
  const std::string& repository = name_.repository;
  const std::string answer = Cat(hop.request.url.Origin(), " answered HTTP ", status,
                                 message.empty() ? "" : Cat(" (", Quote(message), ')'));
  const std::string lasting_token =
      Cat("an access token from ", endpoint().Origin(), endpoint().target, "settings/tokens");
  const std::string sign_in = settings_.token.empty() ? Cat("set HF_TOKEN to ", lasting_token)
                                                      : Cat("check that the token in ",
                                                            settings_.token_source, " may read it");

  // A token that is valid but lacks a right gets 403 or 404.
  if (status == 401 && has_token() && endpoint().credentials.empty() && !hop.has_left_hub) {
    return Error(ErrorKind::kDenied, endpoint().Origin(), " rejects the token in ",
                 settings_.token_source, message.empty() ? "" : Cat(" (", Quote(message), ')'),
                 "; set HF_TOKEN to ", lasting_token, ", since the one of `hf auth login` expires");
  }
  if (code == "GatedRepo") {
    return Error(ErrorKind::kDenied, repository, " is gated; ask for access at ",
                 endpoint().Origin(), endpoint().target, repository, ", and ", sign_in);
  }
  if (code == "RevisionNotFound") {
    return Error(ErrorKind::kNotFound, repository, " has no revision \"", name_.revision,
                 "\"; name a branch, a tag or a commit");
  }
  if (code == "RepoNotFound") {  // The hub gives this code for private repositories too.
    return Error(ErrorKind::kNotFound, repository, " does not exist at ", endpoint().Origin(),
                 ", or is private; check the name, and if it is private, ", sign_in);
  }
  // The storage refuses a signed link that has expired, and the next try gets a new one.
  const bool is_storage = hop.has_left_hub && hop.request.method == "GET";
  if (is_storage || status / 100 != 4 || status == 408 || status == 429) {
    return Error(ErrorKind::kUnavailable, answer);
  }
  if (status == 401 || status == 403) {
    return Error(ErrorKind::kDenied, answer, " for ", repository, "; check the name, and ",
                 sign_in);
  }
  return Error(status == 404 ? ErrorKind::kNotFound : ErrorKind::kBadInput, answer, " for ",
               file_name, " of ", name_.Text(), "; check the name and HF_ENDPOINT");
}

std::string HubClient::Quote(std::string_view text) const {
  const bool holds_token = has_token() && text.find(settings_.token) != std::string::npos;
  return holds_token ? "a text that holds the token" : Printable(text, 200);
}

}  // namespace reprofarm
