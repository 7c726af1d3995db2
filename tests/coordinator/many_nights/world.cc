#include "tests/coordinator/many_nights/world.h"

#include "agent/worker/executor.h"
#include "coordinator/scheduling/known_answers.h"
#include "kernels/devices.h"

namespace reprofarm::history {
namespace {

constexpr const char* kAgentsToken = "the agents' token";

v1::Outcome RunForReal(const v1::Task& task, bool is_wrong) {
  static const std::unique_ptr<Backend> kBackend = OpenBackend("cpu:scalar");
  return Executor(*kBackend, {.drill = Drill(is_wrong ? "flip" : "")}).Run(task);
}

Digest RealDigest(bool is_wrong) {
  v1::Task task;
  *task.mutable_spec() = NightlySuite().cases(kPlain).spec();
  task.set_repeats(1);
  return RunForReal(task, is_wrong).digests(0).digest();
}

Digest WrongDigest(const Card& card, int case_index) {
  static const Digest kFlipped = RealDigest(/*is_wrong=*/true);
  if (card.fault.is_shared && case_index == kPlain) return kFlipped;
  const bool is_shared = card.fault.is_shared && case_index != kVendor;
  return Sha256::Of(Cat(is_shared ? "shared" : card.name(), " in ", case_index));
}

int IndexOf(const v1::Case& spec) {
  if (!IsReproducible(spec.arithmetic())) return kVendor;
  return spec.gemm().seed() == 0 ? kPlain : kKnown;
}

}  // namespace

v1::Suite NightlySuite() {
  v1::Suite suite = SuiteOf(kCases);
  v1::GemmCase& known = *suite.mutable_cases(kKnown)->mutable_spec()->mutable_gemm();
  known.set_n(4096);
  known.set_k(1024);
  known.set_seed(1009);
  suite.mutable_cases(kVendor)->mutable_spec()->set_arithmetic("vendor-fp32");
  return suite;
}

Digest RightDigest(int case_index) {
  static const std::array<Digest, kCases> kRight = {
      KnownAnswer(CaseId(NightlySuite().cases(kKnown).spec())), RealDigest(/*is_wrong=*/false),
      Sha256::Of("the library's")};
  return kRight.at(case_index);
}

World::World(uint64_t seed) : random_(seed) {
  Open();
  Do([](Farm& farm) { farm.store().tokens().AddToken(kAgentsToken, v1::ROLE_AGENT, {}); });
  cards_.resize(2 + Pick(5));
  for (size_t i = 0; i < cards_.size(); ++i) {
    v1::Hello& hello = cards_[i].agent.hello = HelloOf(Cat("card", i));
    hello.set_once(Chance(0.2));
    v1::Environment& environment = *hello.mutable_environment();
    if (Chance(0.2)) environment.set_architecture("sm_80");
    (*environment.mutable_settings())["driver"] = "0";
    (*environment.mutable_settings())["build"] = "0";
    Do([&](Farm& farm) { cards_[i].agent.secret = farm.Enrol(kAgentsToken, hello); });
  }
}

void World::Open() {
  store_ = std::make_unique<Store>(folder_.path() / "farm.db", Database::Mode::kWriter);
  RestartCoordinator();
}

void World::RestartCoordinator() {
  for (Card& card : cards_) {
    card.is_connected = false;
    card.task.reset();
  }
  farm_ = std::make_unique<Farm>(*store_, FarmTimes{.roster_expiry = std::chrono::days(3)},
                                 [this] { return now_; });
}

void World::BackUp() { store_->CopyTo(folder_.path() / "backup.db"); }

void World::Restore() {
  farm_.reset();
  store_.reset();
  std::filesystem::copy_file(folder_.path() / "backup.db", folder_.path() / "farm.db",
                             std::filesystem::copy_options::overwrite_existing);
  Open();
}

bool World::Do(const std::function<void(Farm&)>& job) {
  std::optional<Error> refusal;
  farm_->Commit([&] { refusal = farm_->Try([&] { job(*farm_); }); });
  if (refusal) {
    EXPECT_NE(refusal->kind(), ErrorKind::kInternal) << refusal->what();
  }
  return !refusal;
}

void World::Pass(Duration time) {
  now_ += time;
  v1::AgentMessage heartbeat;
  heartbeat.mutable_heartbeat();
  Do([&](Farm& farm) {
    for (const Card& card : cards_) {
      if (card.is_connected) farm.Receive(card.agent.stream, heartbeat);
    }
  });
}

void World::Tell(Card& card, const v1::AgentMessage& message) {
  EXPECT_TRUE(Do([&](Farm& farm) { farm.Receive(card.agent.stream, message); }));
}

void World::Connect(Card& card) {
  if (card.is_connected) return;
  card.agent.stream = std::make_shared<FakeStream>();
  card.messages_read = 0;
  card.is_connected = true;
  v1::AgentMessage message;
  *message.mutable_hello() = card.agent.hello;
  EXPECT_TRUE(Do([&](Farm& farm) {
    farm.Open(card.agent.stream, card.agent.secret);
    farm.Receive(card.agent.stream, message);
  }));
  for (const v1::Result& result : std::exchange(card.spool, {}))
    Deliver(card, result, /*in_heartbeat=*/false);
  message.mutable_ready();
  Tell(card, message);
}

void World::Kill(Card& card) {
  if (!std::exchange(card.is_connected, false)) return;
  card.task.reset();
  Do([&](Farm& farm) {
    farm.Disconnect(card.agent.stream, Error(ErrorKind::kUnavailable, "died"));
  });
}

void World::Deliver(Card& card, const v1::Result& result, bool in_heartbeat) {
  v1::AgentMessage message;
  *(in_heartbeat ? message.mutable_heartbeat()->mutable_so_far() : message.mutable_result()) =
      result;
  const size_t before = card.agent.stream->received.size();
  Tell(card, message);
  // A restored coordinator refuses the results of the runs that it has lost.
  if (!in_heartbeat && !card.agent.stream->received.at(before).receipt().refusal().empty()) return;
  const v1::Lease& lease = result.lease();
  deliveries_.push_back({card.name(), case_of_task_.at({lease.run_key(), lease.task()}), result});
}

void World::ReadMessages(Card& card) {
  for (const auto& all = card.agent.stream->received; card.messages_read < all.size();) {
    const v1::CoordinatorMessage& message = all[card.messages_read++];
    if (!message.has_task()) continue;
    const v1::Task& task = card.task.emplace(message.task());
    case_of_task_[{task.lease().run_key(), task.lease().task()}] = IndexOf(task.spec());
  }
}

bool World::Step(double kill_chance) {
  bool has_worked = false;
  for (Card& card : cards_) {
    if (card.is_connected) ReadMessages(card);
    if (!card.task) continue;
    has_worked = true;
    if (Chance(0.7)) Work(card, kill_chance);
  }
  return has_worked;
}

void World::Work(Card& card, double kill_chance) {
  const v1::Task task = std::exchange(card.task, std::nullopt).value_or(v1::Task());
  v1::Result result;
  *result.mutable_lease() = task.lease();
  *result.mutable_environment() = card.agent.hello.environment();
  *result.mutable_outcome() = task.has_probe() ? Probe(card, task) : Execute(card, task);
  if (!Chance(kill_chance)) {
    Deliver(card, result, /*in_heartbeat=*/false);
    v1::AgentMessage ready;
    ready.mutable_ready();
    return Tell(card, ready);
  }
  if (!task.has_probe() && Chance(0.5)) {
    result.mutable_outcome()->set_is_partial(true);
    if (Chance(0.5)) Deliver(card, result, /*in_heartbeat=*/true);
  }
  if (Chance(0.7)) card.spool.push_back(result);
  Kill(card);
}

v1::Outcome World::Execute(const Card& card, const v1::Task& task) {
  const int index = IndexOf(task.spec());
  std::map<Digest, int64_t> counts;
  for (int i = 0; i < task.repeats(); ++i) {
    const bool is_wrong = card.fault.cases.contains(index) && Chance(card.fault.rate);
    ++counts[is_wrong ? WrongDigest(card, index) : RightDigest(index)];
  }
  v1::Outcome outcome = Answers("");
  for (const auto& [digest, count] : counts) {
    v1::DigestCount& entry = *outcome.add_digests();
    entry.set_digest(digest);
    entry.set_count(count);
  }
  return outcome;
}

// Only the plain case needs a ruling, and is small enough to compute here.
v1::Outcome World::Probe(const Card& card, const v1::Task& task) {
  if (IndexOf(task.spec()) != kPlain) return Trouble(v1::PROBLEM_KIND_SKIPPED);
  const bool is_wrong = card.fault.cases.contains(kPlain) && Chance(card.fault.rate);
  v1::Outcome outcome = RunForReal(task, is_wrong);
  if (is_wrong && outcome.probe().has_sighting())
    outcome.mutable_probe()->mutable_sighting()->set_digest(WrongDigest(card, kPlain));
  return outcome;
}

}  // namespace reprofarm::history
