// The coordinator's side of the agent protocol, with no gRPC in it. One thread uses it.
//
// All changes happen inside Commit, and nothing is said to an agent until that commit is on the
// disk.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "coordinator/scheduling/scheduler.h"
#include "coordinator/server/upkeep.h"

namespace reprofarm {

// One agent's stream. Neither call blocks, and both do nothing once the stream has ended.
class AgentChannel {
 public:
  AgentChannel() = default;
  AgentChannel(const AgentChannel&) = delete;
  AgentChannel& operator=(const AgentChannel&) = delete;
  virtual ~AgentChannel() = default;

  virtual void Send(const v1::CoordinatorMessage& message) = 0;
  virtual void Close(const Error& cause) = 0;
};

class Farm {
 public:
  using Channel = std::shared_ptr<AgentChannel>;

  Farm(Store& store, FarmTimes times, const Clock& clock);

  // Runs `work`, and then whatever is due, in one transaction. If that fails, it closes every
  // stream, so that agents send again what was not acknowledged, and throws
  // ErrorKind::kUnavailable.
  void Commit(const std::function<void()>& work);

  // Runs one job inside Commit, and returns why it was refused, if it was. A refused job leaves
  // nothing written and nothing said.
  std::optional<Error> Try(const std::function<void()>& job);

  // For use inside a job. Each throws an Error for what it refuses.
  v1::Run Submit(const v1::SubmitRunRequest& request) { return scheduler_.Submit(request); }
  v1::Run Cancel(int64_t run) { return scheduler_.Cancel(run); }
  v1::Device ChangeDevice(const v1::DeviceChange& change) {
    return scheduler_.ChangeDevice(change);
  }
  // Use the store directly only for changes that concern no run in progress.
  Store& store() { return store_; }
  Time now() const { return clock_(); }
  v1::Token RevokeToken(const v1::TokenRequest& request);
  // Returns the device's new secret.
  std::string Enrol(const std::string& token, const v1::Hello& hello);
  // A stream begins with a device's secret, and its first message is a Hello.
  void Open(const Channel& channel, const std::string& secret);
  void Receive(const Channel& channel, const v1::AgentMessage& message);
  void Disconnect(const Channel& channel, const Error& cause);

 private:
  struct Session {
    int64_t device;
    std::string name;  // Empty before its Hello.
    std::string instance;
    // This is a count and not a time, so that neither a clock jump nor a stall here ends a lease.
    int missed_heartbeats = 0;
    bool may_return = true;
    bool wants_task = false;
    std::string paused;
    bool is_once = false;
    Time idle_since;
  };

  void Connect(const Channel& channel, Session& session, const v1::Hello& hello);
  void OfferTask(const Channel& channel, Session& session);
  void OfferNewTasks();
  void ReleaseOnceAgents();
  void ReceiveHeartbeat(const Channel& channel, Session& session, const v1::Heartbeat& heartbeat);
  void ExpireLeases();
  void DisconnectAll(const std::function<bool(Session&)>& is_due, const Error& cause);
  void Send(const Channel& channel, v1::CoordinatorMessage message);

  Store& store_;
  FarmTimes times_;
  Clock clock_;
  Scheduler scheduler_;
  Upkeep upkeep_;
  bool needs_reload_ = true;
  Cooldown heartbeat_;
  Cooldown releasing_;
  std::set<Channel> staying_;  // The --once agents that were told to stay for follow-ups.
  std::map<Channel, Session> sessions_;
  std::map<int64_t, Channel> channel_of_device_;
  std::vector<std::pair<Channel, v1::CoordinatorMessage>> outbox_;
};

}  // namespace reprofarm
