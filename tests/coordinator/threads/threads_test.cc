// The writer, the readers and a notifier at work together. ThreadSanitizer runs this.
#include <thread>

#include "coordinator/history/overview.h"
#include "coordinator/notify/notifier.h"
#include "coordinator/server/commit_queue.h"
#include "tests/coordinator/farm_fixture.h"

namespace reprofarm {
namespace {

// Answers each task as it is sent, from the writer's thread, as a gRPC stream's reactor would.
class EagerAgent final : public AgentChannel, public std::enable_shared_from_this<EagerAgent> {
 public:
  explicit EagerAgent(CommitQueue& queue) : queue_(queue) {}

  void Send(const v1::CoordinatorMessage& message) override {
    v1::AgentMessage answer;
    if (message.has_task()) answer = ResultMessage(message.task().lease(), Answers("A"));
    answer.set_is_ready(true);
    if (!message.has_task() && !message.has_welcome()) return;
    queue_.Post([self = shared_from_this(), answer](Farm& farm) { farm.Receive(self, answer); },
                [](const std::optional<Error>& failure) { EXPECT_FALSE(failure); });
  }
  void Close(const Error& /*cause*/) override {}

 private:
  CommitQueue& queue_;
};

TEST(ThreadsTest, ReadersSeeOnlyProgressWhileResultsAreCommitted) {
  constexpr int kAgents = 26;
  constexpr int kCases = 200;  // Enough tasks for reports to be drafted in the background.
  const TemporaryFolder folder;
  Store store(folder.path() / "farm.db", Database::Mode::kWriter);
  FarmReader reader(folder.path() / "farm.db");
  Farm farm(store, {.lease = std::chrono::hours(1)}, WallClock);
  CommitQueue queue(farm);
  const Webhook webhook{Url::Parse("http://127.0.0.1/never-called").value_or(Url()), false, ""};
  queue.Call([&](Farm&) {
    store.tokens().AddToken("token", v1::ROLE_AGENT, {});
    store.events().SetWebhooks({webhook.Hash()});
  });
  const Notifier notifier(webhook, queue, reader);

  std::vector<std::jthread> threads;
  threads.reserve(kAgents);
  for (int i = 0; i < kAgents; ++i) {
    threads.emplace_back([&queue, i] {
      const auto agent = std::make_shared<EagerAgent>(queue);
      v1::AgentMessage message;
      *message.mutable_hello() = HelloOf(Cat("agent", i));
      queue.Call([&](Farm& it) {
        it.Open(agent, it.Enrol("token", message.hello()));
        it.Receive(agent, message);
      });
    });
  }
  threads.clear();
  v1::SubmitRunRequest request;
  *request.mutable_suite() = SuiteOf(kCases);
  request.set_submission_key("key");
  request.set_timeout_ms(Duration(std::chrono::hours(1)).count());
  queue.Call([&](Farm& it) { it.Submit(request); });

  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&] {
      int64_t done = 0;
      for (v1::Run run; run.state() != v1::RUN_STATE_FINISHED;) {
        run = reader.Report(1).run();
        EXPECT_GE(run.tasks_done(), std::exchange(done, run.tasks_done()));
        reader.Ask([](Store& snapshot) { return BuildOverview(snapshot, WallClock()); });
        EXPECT_EQ(queue.CommitFailure(), "");
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(RulingOf(reader.Report(1)), "pass");
  EXPECT_EQ(reader.Report(1).coverage().executions(), kAgents * kCases);
}

}  // namespace
}  // namespace reprofarm
