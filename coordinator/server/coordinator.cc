#include "coordinator/server/coordinator.h"

#include <algorithm>

#include "base/net/address.h"
#include "base/system/process.h"
#include "coordinator/history/notes.h"
#include "proto/enum_words.h"
#include "proto/rpc/credentials.h"

namespace reprofarm {
namespace {

Address AdvertisedAddress(const CoordinatorOptions& options) {
  if (options.advertise) return *options.advertise;
  const bool is_wildcard = options.listen.host == "0.0.0.0" || options.listen.host == "::";
  return {.host = is_wildcard ? HostName() : options.listen.host, .port = options.listen.port};
}

std::string ReadToken(const Path& file) {
  constexpr size_t kLeastBytes = 32;
  std::string token = ReadFile(file, 1024);
  token.erase(token.find_last_not_of(" \r\n") + 1);
  if (token.size() < kLeastBytes || !IsWord(token)) {
    throw BadInput(file.string(), ": a token must be at least ", kLeastBytes,
                   " random printable characters, with no spaces");
  }
  return token;
}

}  // namespace

Coordinator::Coordinator(const CoordinatorOptions& options)
    : folder_(options.data),
      address_(AdvertisedAddress(options)),
      store_(folder_.DatabaseFile(), Database::Mode::kWriter),
      reader_(folder_.DatabaseFile()),
      farm_(store_, options.times, WallClock),
      queue_(farm_) {
  const ServerIdentity identity =
      options.certificate ? ReadSiteIdentity(*options.certificate, address_.host)
                          : IssueServerIdentity(folder_.path(), {address_.host, HostName(),
                                                                 "localhost", "127.0.0.1", "::1"});
  // The first commit marks every device as disconnected, which must come before anyone can ask.
  std::map<v1::Role, std::string> tokens;
  for (const v1::Role role : {v1::ROLE_AGENT, v1::ROLE_VIEWER, v1::ROLE_OPERATOR})
    tokens[role] = SettleToken(role, options.tokens);
  if (folder_.is_restored()) queue_.Call([&](Farm&) { store_.runs().MarkRestored(); });
  if (options.webhooks) StartNotifiers(*options.webhooks);
  server_.emplace(options.listen, identity, ServiceDependencies{queue_, reader_, folder_});
  if (address_.port == 0) address_.port = server_->port();
  folder_.FinishRestore();

  // The operator's file is written last, so whoever waits for it finds them all.
  for (const auto& [role, token] : tokens) {
    Credentials{address_.Text(), identity.authority, token, identity.name}.Write(
        folder_.CredentialsFile(role));
  }
}

std::string Coordinator::SettleToken(v1::Role role, const Path& given) {
  const Path file = given.empty() ? folder_.CredentialsFile(role) : given / Word(role);
  std::string token = given.empty() ? "" : ReadToken(file);
  if (given.empty() && Exists(file)) token = Credentials::Read(file).token;
  queue_.Call([&](Farm& farm) {
    const std::optional<StoredToken> known = store_.tokens().FindToken(token);
    if (known && known->role == role && !known->is_revoked) return;
    if (known && !given.empty()) {
      throw BadInput(file.string(),
                     ": this token has been revoked, or has another role; replace it");
    }
    if (given.empty()) token = RandomHex(32);
    v1::Note note;
    note.set_by("the coordinator");
    note.set_reason(Cat("for ", Word(role), ".credentials"));
    store_.tokens().AddToken(token, role, CheckedNote(note, farm.now()));
  });
  return token;
}

void Coordinator::StartNotifiers(const std::vector<Webhook>& webhooks) {
  std::vector<Digest> hashes;
  std::ranges::transform(webhooks, std::back_inserter(hashes), &Webhook::Hash);
  queue_.Call([&](Farm&) { store_.events().SetWebhooks(hashes); });
  for (const Webhook& webhook : webhooks) notifiers_.emplace_back(webhook, queue_, reader_);
}

}  // namespace reprofarm
