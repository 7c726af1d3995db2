#include "coordinator/server/farm.h"

#include <utility>

#include "base/format/printable.h"
#include "base/log.h"
#include "coordinator/auth/enrolment.h"
#include "coordinator/auth/tokens.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

constexpr int kHeartbeatsPerLease = 6;

}  // namespace

Farm::Farm(Store& store, FarmTimes times, const Clock& clock)
    : store_(store),
      times_(times),
      clock_(clock),
      scheduler_(store, times, clock),
      upkeep_(store, times.keep, times.roster_expiry) {}

void Farm::Commit(const std::function<void()>& work) {
  try {
    store_.Transact([&] {
      if (needs_reload_) {
        store_.devices().MarkAllDisconnected(clock_());
        scheduler_.Reload();
      }
      work();
      ExpireLeases();
      scheduler_.Advance();
      if (const auto failure = Try([&] { upkeep_.DoWhatIsDue(clock_()); }))
        LogWarning("upkeep failed: ", failure->what());
      if (scheduler_.TakeNewTasks()) OfferNewTasks();
      ReleaseOnceAgents();
    });
  } catch (const std::exception& failure) {
    const Error cause(ErrorKind::kUnavailable, "the database cannot be written: ", failure.what());
    if (!needs_reload_) LogWarning(cause.what());
    for (const auto& [channel, session] : sessions_) channel->Close(cause);
    sessions_.clear();
    channel_of_device_.clear();
    staying_.clear();
    outbox_.clear();
    needs_reload_ = true;
    throw Error(cause);
  }
  needs_reload_ = false;
  for (const auto& [channel, message] : std::exchange(outbox_, {})) channel->Send(message);
}

std::optional<Error> Farm::Try(const std::function<void()>& job) {
  const size_t queued = outbox_.size();
  const int64_t changes = store_.CountChanges();
  std::optional<Error> refusal;
  try {
    store_.AllOrNothing(job);
  } catch (const DatabaseFailure&) {
    throw;
  } catch (const Error& error) {
    refusal = error;
  } catch (const std::exception& failure) {
    refusal = Error(ErrorKind::kInternal, failure.what());
    LogWarning("a request failed: ", failure.what());
  }
  if (!refusal) return std::nullopt;
  outbox_.resize(queued);
  if (store_.CountChanges() != changes) scheduler_.Reload();
  return refusal;
}

v1::Token Farm::RevokeToken(const v1::TokenRequest& request) {
  v1::Token token = reprofarm::RevokeToken(store_, request, clock_());
  if (request.keep_devices()) return token;
  const std::set<int64_t> devices = store_.tokens().VoidSecrets(token.id());
  DisconnectAll(
      [&](Session& session) {
        session.may_return = !devices.contains(session.device);
        return !session.may_return;
      },
      Error(ErrorKind::kDenied, "the token that enrolled it has been revoked"));
  token.set_devices(0);
  return token;
}

std::string Farm::Enrol(const std::string& token, const v1::Hello& hello) {
  return reprofarm::Enrol(store_, token, hello, times_.lease / 2, clock_());
}

void Farm::Open(const Channel& channel, const std::string& secret) {
  const std::optional<int64_t> device = store_.tokens().Authenticate(secret);
  if (!device) throw Error(ErrorKind::kDenied, "the device's secret is unknown; enrol it again");
  sessions_[channel] = {.device = *device};
}

void Farm::Receive(const Channel& channel, const v1::AgentMessage& message) {
  const auto found = sessions_.find(channel);
  if (found == sessions_.end()) throw Error(ErrorKind::kUnavailable, "the stream has no session");
  Session& session = found->second;
  session.missed_heartbeats = 0;
  if (session.name.empty()) return Connect(channel, session, message.hello());
  v1::CoordinatorMessage reply;
  if (message.has_result()) {
    *reply.mutable_receipt()->mutable_lease() = message.result().lease();
    reply.mutable_receipt()->set_refusal(scheduler_.Record(session.device, message.result()));
    Send(channel, std::move(reply));
  } else if (message.has_fetch()) {
    *reply.mutable_chunk() = scheduler_.Fetch(session.device, message.fetch());
    Send(channel, std::move(reply));
  } else if (message.has_heartbeat()) {
    ReceiveHeartbeat(channel, session, message.heartbeat());
  } else if (message.has_goodbye()) {
    session.may_return = false;
    return Disconnect(channel, Error(ErrorKind::kUnavailable, "it said goodbye"));
  }
  if (message.has_ready() || message.is_ready()) {
    session.wants_task = false;
    OfferTask(channel, session);
  }
}

void Farm::ReceiveHeartbeat(const Channel& channel, Session& session,
                            const v1::Heartbeat& heartbeat) {
  if (const std::string paused = Printable(heartbeat.paused(), kMaxNameBytes);
      paused != session.paused) {
    session.paused = paused;
    store_.devices().SetPaused(session.device, paused);
    scheduler_.NoteAvailability();
  }
  if (heartbeat.so_far().outcome().is_partial())
    scheduler_.Record(session.device, heartbeat.so_far());
  if (!heartbeat.has_lease() || scheduler_.IsWanted(heartbeat.lease())) return;
  v1::CoordinatorMessage reply;
  *reply.mutable_revoked() = heartbeat.lease();
  Send(channel, reply);
}

void Farm::Connect(const Channel& channel, Session& session, const v1::Hello& hello) {
  CheckHello(hello);
  const std::optional<StoredDevice> claimed = store_.devices().FindDevice(hello.device_id());
  if (!claimed || claimed->id != session.device ||
      claimed->hello.device_id() != hello.device_id()) {
    throw Error(ErrorKind::kDenied, "the secret is another device's; enrol this one");
  }
  if (const auto held = channel_of_device_.find(session.device); held != channel_of_device_.end()) {
    const Channel former = held->second;
    if (sessions_.at(former).instance != hello.instance())
      throw AlreadyHeld(sessions_.at(former).name);
    Disconnect(former, Error(ErrorKind::kUnavailable, "it opened a new stream"));
  }
  const StoredDevice device = store_.devices().MarkConnected(session.device, hello, clock_());
  session.name = device.hello.name();
  session.instance = hello.instance();
  session.is_once = hello.once();
  channel_of_device_[session.device] = channel;
  scheduler_.Admit(device);
  LogInfo(device.hello.name(), " connected");

  v1::CoordinatorMessage message;
  message.mutable_welcome()->set_name(device.hello.name());
  message.mutable_welcome()->set_heartbeat_ms(times_.lease.count() / kHeartbeatsPerLease);
  Send(channel, message);
}

void Farm::Disconnect(const Channel& channel, const Error& cause) {
  channel->Close(cause);
  const auto found = sessions_.find(channel);
  if (found == sessions_.end()) return;
  const Session session = found->second;
  sessions_.erase(found);
  staying_.erase(channel);
  if (session.name.empty()) return;
  channel_of_device_.erase(session.device);
  store_.devices().MarkDisconnected(session.device, session.may_return, clock_());
  scheduler_.NoteAvailability();
  LogInfo(session.name, " disconnected: ", cause.what());
}

void Farm::OfferTask(const Channel& channel, Session& session) {
  v1::CoordinatorMessage message;
  const std::optional<v1::Task> task = scheduler_.LeaseTask(session.device);
  if (task) {
    *message.mutable_task() = *task;
    staying_.erase(channel);
  } else if (session.wants_task) {
    return;  // The agent has already been told that it is idle.
  } else {
    const bool stays = session.is_once && scheduler_.MayFollowUp(session.device, Duration(0));
    message.mutable_idle()->set_may_follow_up(stays);
    session.idle_since = clock_();
    if (stays) staying_.insert(channel);
  }
  session.wants_task = !task;
  Send(channel, message);
}

void Farm::OfferNewTasks() {
  for (auto& [channel, session] : sessions_) {
    if (session.wants_task) OfferTask(channel, session);
  }
}

void Farm::ReleaseOnceAgents() {
  constexpr Duration kInterval{200};
  if (staying_.empty() || releasing_.Lasts(clock_())) return;
  releasing_.Begin(clock_(), kInterval);
  std::erase_if(staying_, [&](const Channel& channel) {
    const Session& session = sessions_.at(channel);
    if (scheduler_.MayFollowUp(session.device, clock_() - session.idle_since)) return false;
    v1::CoordinatorMessage message;
    message.mutable_idle();
    Send(channel, message);
    return true;
  });
}

void Farm::ExpireLeases() {
  if (heartbeat_.Lasts(clock_())) return;
  heartbeat_.Begin(clock_(), times_.lease / kHeartbeatsPerLease);
  DisconnectAll([](Session& session) { return ++session.missed_heartbeats > kHeartbeatsPerLease; },
                Error(ErrorKind::kUnavailable, "its lease ran out with no heartbeat"));
}

void Farm::DisconnectAll(const std::function<bool(Session&)>& is_due, const Error& cause) {
  std::vector<Channel> due;
  for (auto& [channel, session] : sessions_) {
    if (is_due(session)) due.push_back(channel);
  }
  for (const Channel& channel : due) Disconnect(channel, cause);
}

void Farm::Send(const Channel& channel, v1::CoordinatorMessage message) {
  outbox_.emplace_back(channel, std::move(message));
}

}  // namespace reprofarm
