// A Farm on a real database, with a fake clock and fake streams.
#pragma once

#include "coordinator/server/farm.h"
#include "coordinator/server/reader.h"
#include "report/report_text.h"
#include "tests/coordinator/fixtures.h"
#include "tests/support.h"

namespace reprofarm {

struct FakeStream final : AgentChannel {
  void Send(const v1::CoordinatorMessage& message) override { received.push_back(message); }
  void Close(const Error& /*cause*/) override { is_closed = true; }

  std::vector<v1::CoordinatorMessage> received;
  bool is_closed = false;
};

struct Agent {
  v1::Hello hello;
  std::string secret;
  std::shared_ptr<FakeStream> stream;

  const v1::CoordinatorMessage& Last() const { return stream->received.back(); }
};

inline v1::Hello HelloOf(const std::string& name) {
  v1::Hello hello;
  hello.set_device_id("id-" + name);
  hello.set_name(name);
  hello.mutable_environment()->set_architecture("sm_90");
  return hello;
}

inline v1::AgentMessage ResultMessage(const v1::Lease& lease, const v1::Outcome& outcome) {
  v1::AgentMessage message;
  *message.mutable_result()->mutable_lease() = lease;
  *message.mutable_result()->mutable_outcome() = outcome;
  return message;
}

class FarmTest : public testing::Test {
 protected:
  static constexpr const char* kAgentToken = "the agents' token";

  FarmTest() {
    store_.Transact([&] { store_.tokens().AddToken(kAgentToken, v1::ROLE_AGENT, {}); });
  }

  // Commits `work`, and then throws the Error that it threw.
  void Do(const std::function<void(Farm&)>& work) {
    std::optional<Error> refusal;
    farm_->Commit([&] { refusal = farm_->Try([&] { work(*farm_); }); });
    if (refusal) throw Error(*refusal);
  }

  void Tell(const Agent& agent, const v1::AgentMessage& message) {
    Do([&](Farm& farm) { farm.Receive(agent.stream, message); });
  }

  void Connect(Agent& agent) {
    agent.stream = std::make_shared<FakeStream>();
    Do([&](Farm& farm) { farm.Open(agent.stream, agent.secret); });
    v1::AgentMessage message;
    *message.mutable_hello() = agent.hello;
    Tell(agent, message);
  }

  Agent Join(const v1::Hello& hello) {
    Agent agent{.hello = hello};
    Do([&](Farm& farm) { agent.secret = farm.Enrol(kAgentToken, hello); });
    Connect(agent);
    return agent;
  }
  Agent Join(const std::string& name) { return Join(HelloOf(name)); }

  void Leave(const Agent& agent) {
    Do([&](Farm& farm) { farm.Disconnect(agent.stream, Error(ErrorKind::kUnavailable, "left")); });
  }

  int64_t Submit(const v1::Suite& suite = SuiteOf(1), const std::string& key = RandomHex(8)) {
    v1::SubmitRunRequest request;
    *request.mutable_suite() = suite;
    return Submit(request, key);
  }

  int64_t Submit(v1::SubmitRunRequest request, const std::string& key = RandomHex(8)) {
    request.set_submission_key(key);
    request.set_timeout_ms(Duration(std::chrono::hours(1)).count());
    int64_t run = 0;
    Do([&](Farm& farm) { run = farm.Submit(request).id(); });
    return run;
  }

  int64_t SubmitFor(const std::vector<std::string>& only, const v1::Suite& suite = SuiteOf(1)) {
    v1::SubmitRunRequest request;
    *request.mutable_suite() = suite;
    request.mutable_only()->Add(only.begin(), only.end());
    return Submit(request);
  }

  // Returns an empty lease if there is no work.
  v1::Lease AskForWork(const Agent& agent) {
    v1::AgentMessage message;
    message.mutable_ready();
    Tell(agent, message);
    return agent.Last().task().lease();
  }

  // Returns why the result was refused, or "" if it was not.
  std::string Deliver(const Agent& agent, const v1::Lease& lease,
                      const v1::Outcome& outcome = Answers("A")) {
    v1::AgentMessage message = ResultMessage(lease, outcome);
    *message.mutable_result()->mutable_environment() = agent.hello.environment();
    Tell(agent, message);
    EXPECT_TRUE(agent.Last().has_receipt());
    return agent.Last().receipt().refusal();
  }

  // Returns how many tasks it was given.
  int WorkOff(const Agent& agent, const v1::Outcome& outcome = Answers("A")) {
    int tasks = 0;
    for (v1::Lease lease = AskForWork(agent); lease.task() != 0;
         lease = AskForWork(agent), ++tasks) {
      Deliver(agent, lease, outcome);
    }
    return tasks;
  }

  void Pass(Duration time) {
    now_ += time;
    Do([](Farm&) {});
  }

  // Lets the time pass a second at a time, with no message from any agent.
  void Tick(int seconds) {
    for (int i = 0; i < seconds; ++i) Pass(std::chrono::seconds(1));
  }

  Time now() const { return now_; }
  void Restart() { farm_ = NewFarm(); }
  FarmReader& reader() { return reader_; }
  Path DatabaseFile() const { return folder_.path() / "farm.db"; }
  v1::Report Report(int64_t run) { return reader_.Report(run); }
  std::string Status(int64_t run) {
    return StatusWord(reader_.Run(run).state(), reader_.Run(run).verdict());
  }

 private:
  std::unique_ptr<Farm> NewFarm() {
    return std::make_unique<Farm>(store_, FarmTimes{}, [this] { return now_; });
  }

  TemporaryFolder folder_;
  Time now_ = WallClock();
  Store store_{folder_.path() / "farm.db", Database::Mode::kWriter};
  FarmReader reader_{folder_.path() / "farm.db"};
  std::unique_ptr<Farm> farm_ = NewFarm();
};

}  // namespace reprofarm
