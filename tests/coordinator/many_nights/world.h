// A few simulated cards and their agents, around the real scheduler, store and verdict. The agents
// speak the real protocol. They answer probes with the real executor, so rulings are real too.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "tests/coordinator/farm_fixture.h"

namespace reprofarm::history {

// The cases of every suite.
enum CaseIndex { kKnown, kPlain, kVendor, kCases };

v1::Suite NightlySuite();
Digest RightDigest(int case_index);

struct Fault {
  std::set<int> cases;     // The cases that it affects; empty for no fault.
  double rate = 1;         // The share of executions that are wrong.
  bool is_shared = false;  // Whether other cards with such a fault give the same wrong digest.
};

struct Card {
  Agent agent;
  Fault fault;
  bool is_connected = false;
  size_t messages_read = 0;
  std::optional<v1::Task> task;
  std::deque<v1::Result> spool;

  const std::string& name() const { return agent.hello.name(); }
};

// A result that the coordinator took.
struct Delivery {
  std::string card;
  int case_index = 0;
  v1::Result result;
};

class World {
 public:
  explicit World(uint64_t seed);

  std::vector<Card>& cards() { return cards_; }
  Store& store() { return *store_; }
  Time now() const { return now_; }
  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  size_t Pick(size_t choices) { return random_() % choices; }

  // Commits the job. Returns whether it was accepted.
  bool Do(const std::function<void(Farm&)>& job);
  void Pass(Duration time);

  void Connect(Card& card);
  void Kill(Card& card);
  // Lets each connected agent do one thing. With `kill_chance`, one dies in mid-task, or with its
  // result still in its spool. Returns whether any did something.
  bool Step(double kill_chance);

  void RestartCoordinator();
  void BackUp();
  void Restore();

  // Returns the deliveries since the last call.
  std::vector<Delivery> TakeDeliveries() { return std::exchange(deliveries_, {}); }

 private:
  void Open();
  void Tell(Card& card, const v1::AgentMessage& message);
  void Deliver(Card& card, const v1::Result& result, bool in_heartbeat);
  void ReadMessages(Card& card);
  void Work(Card& card, double kill_chance);
  v1::Outcome Execute(const Card& card, const v1::Task& task);
  v1::Outcome Probe(const Card& card, const v1::Task& task);

  std::mt19937_64 random_;
  TemporaryFolder folder_;
  Time now_ = Time(std::chrono::days(20'000));
  std::unique_ptr<Store> store_;
  std::unique_ptr<Farm> farm_;
  std::vector<Card> cards_;
  std::map<std::pair<std::string, int64_t>, int> case_of_task_;  // By run key and task.
  std::vector<Delivery> deliveries_;
};

}  // namespace reprofarm::history
