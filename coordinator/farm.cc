#include "coordinator/farm.h"

#include <utility>

#include "base/log.h"
#include "proto/case.h"

namespace reprofarm {
namespace {

constexpr int kHeartbeatsPerLease = 6;
constexpr size_t kMaxHelloBytes = 64 << 10;

void CheckHello(const v1::Hello& hello) {
  CheckName("a device's id", hello.device_id());
  CheckName("an agent's name", hello.name());
  CheckName("an architecture", hello.environment().architecture());
  if (hello.ByteSizeLong() > kMaxHelloBytes) {
    throw BadInput("an agent's labels and environment exceed ", kMaxHelloBytes, " bytes");
  }
}

Error AlreadyHeld(const std::string& name) {
  return Error(ErrorKind::kInUse, "another agent, ", name, ", holds this device");
}

}  // namespace

Farm::Farm(Store& store, FarmTimes times, const Clock& clock)
    : store_(store), times_(times), clock_(clock), scheduler_(store, times, clock) {}

void Farm::Commit(const std::function<void()>& work) {
  try {
    store_.Transact([&] {
      if (needs_reload_) {
        store_.MarkAllDisconnected(clock_());
        scheduler_.Reload();
      }
      work();
      ExpireLeases();
      scheduler_.Advance();
      if (scheduler_.TakeNewTasks()) OfferNewTasks();
    });
  } catch (const std::exception& failure) {
    const Error cause(ErrorKind::kUnavailable, "the database cannot be written: ", failure.what());
    if (!needs_reload_) LogWarning(cause.what());
    for (const auto& [channel, session] : sessions_) channel->Close(cause);
    sessions_.clear();
    channel_of_device_.clear();
    outbox_.clear();
    needs_reload_ = true;
    throw Error(cause);
  }
  needs_reload_ = false;
  for (const auto& [channel, message] : std::exchange(outbox_, {})) channel->Send(message);
}

std::string Farm::Enrol(const v1::Hello& hello) {
  CheckHello(hello);
  if (const auto held = channel_of_device_.find(hello.device_id());
      held != channel_of_device_.end()) {
    throw AlreadyHeld(sessions_.at(held->second).name);
  }
  std::string secret = RandomHex(32);
  if (store_.EnrolDevice(hello, secret, clock_())) {
    LogInfo(hello.name(), " enrolled as ", hello.device_id());
  } else {
    LogWarning(hello.name(), " enrolled ", hello.device_id(), " again; its former secret is void");
  }
  return secret;
}

void Farm::Receive(const Channel& channel, const std::string& secret,
                   const v1::AgentMessage& message) {
  const auto found = sessions_.find(channel);
  if (found == sessions_.end()) {
    if (!message.has_hello()) throw Error(ErrorKind::kUnavailable, "the stream has no session");
    return Connect(channel, secret, message.hello());
  }
  Session& session = found->second;
  session.last_heard = clock_();
  v1::CoordinatorMessage reply;
  if (message.has_ready()) {
    session.wants_task = false;
    OfferTask(channel, session);
  } else if (message.has_result()) {
    *reply.mutable_receipt()->mutable_lease() = message.result().lease();
    reply.mutable_receipt()->set_refusal(scheduler_.Record(session.device, message.result()));
    Send(channel, reply);
  } else if (message.has_fetch()) {
    *reply.mutable_chunk() = scheduler_.Fetch(session.device, message.fetch());
    Send(channel, reply);
  } else if (message.has_heartbeat()) {
    ReceiveHeartbeat(channel, session, message.heartbeat());
  }
}

void Farm::ReceiveHeartbeat(const Channel& channel, Session& session,
                            const v1::Heartbeat& heartbeat) {
  if (const std::string paused = Printable(heartbeat.paused(), kMaxNameBytes);
      paused != session.paused) {
    session.paused = paused;
    store_.SetPaused(session.device, paused);
  }
  if (!heartbeat.has_lease() || scheduler_.IsWanted(heartbeat.lease())) return;
  v1::CoordinatorMessage reply;
  *reply.mutable_revoked() = heartbeat.lease();
  Send(channel, reply);
}

void Farm::Connect(const Channel& channel, const std::string& secret, const v1::Hello& hello) {
  const std::optional<int64_t> id = store_.Authenticate(hello.device_id(), secret);
  if (!id) throw Error(ErrorKind::kDenied, "the device's secret is unknown; enrol it again");
  CheckHello(hello);
  if (const auto held = channel_of_device_.find(hello.device_id());
      held != channel_of_device_.end()) {
    const Channel former = held->second;
    if (sessions_.at(former).instance != hello.instance())
      throw AlreadyHeld(sessions_.at(former).name);
    Disconnect(former, Error(ErrorKind::kUnavailable, "it opened a new stream"));
  }
  const StoredDevice device = store_.MarkConnected(*id, hello, clock_());
  sessions_[channel] = {.device = device.id,
                        .name = device.hello.name(),
                        .device_id = hello.device_id(),
                        .instance = hello.instance(),
                        .last_heard = clock_()};
  channel_of_device_[hello.device_id()] = channel;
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
  channel_of_device_.erase(session.device_id);
  store_.MarkDisconnected(session.device, clock_());
  scheduler_.NoteAbsence();
  LogInfo(session.name, " disconnected: ", cause.what());
}

void Farm::OfferTask(const Channel& channel, Session& session) {
  v1::CoordinatorMessage message;
  const std::optional<v1::Task> task = scheduler_.LeaseTask(session.device);
  if (task) {
    *message.mutable_task() = *task;
  } else if (session.wants_task) {
    return;  // It has been told.
  } else {
    message.mutable_idle();
  }
  session.wants_task = !task;
  Send(channel, message);
}

void Farm::OfferNewTasks() {
  for (auto& [channel, session] : sessions_) {
    if (session.wants_task) OfferTask(channel, session);
  }
}

void Farm::ExpireLeases() {
  const Time now = clock_();
  if (std::chrono::abs(now - last_expiry_check_) < times_.lease / kHeartbeatsPerLease) return;
  last_expiry_check_ = now;
  std::vector<Channel> silent;
  for (const auto& [channel, session] : sessions_) {
    if (now - session.last_heard > times_.lease) silent.push_back(channel);
  }
  for (const Channel& channel : silent) {
    Disconnect(channel, Error(ErrorKind::kUnavailable, "its lease ran out with no heartbeat"));
  }
}

void Farm::Send(const Channel& channel, v1::CoordinatorMessage message) {
  outbox_.emplace_back(channel, std::move(message));
}

}  // namespace reprofarm
