// A load generator: many agents in one process, each with a TLS connection of its own, that speak
// the real protocol and compute nothing. It runs until it is killed.
//
//   simulated_agents CREDENTIALS AGENTS DRIVER FAULTY
//
// A case's digest is made from its id, so a suite must avoid the known answers. The device with the
// name FAULTY gets the products wrong whose m is a multiple of 64.
#include <grpcpp/grpcpp.h>

#include <array>
#include <deque>
#include <iostream>
#include <random>

#include "agent/supervisor/backoff.h"
#include "base/crypto.h"
#include "base/format/hex.h"
#include "base/system/process.h"
#include "proto/cases/case.h"
#include "proto/rpc/channel.h"
#include "proto/services.grpc.pb.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

struct Kind {
  const char* architecture;
  const char* model;
  double multiply_adds_per_microsecond;
};
constexpr std::array<Kind, 4> kKinds = {{{"sm_90", "Simulated H100", 20e6},
                                         {"sm_80", "Simulated A100", 8e6},
                                         {"sm_89", "Simulated L40S", 14e6},
                                         {"sm_100", "Simulated B200", 32e6}}};
constexpr int kGpusPerNode = 8;

struct Options {
  Credentials credentials;
  int agents = 0;
  std::string driver;
  std::string faulty;
};

const Kind& KindOf(int index) { return kKinds[(index / kGpusPerNode) % kKinds.size()]; }

// About as large as a real GPU's.
v1::Hello HelloOf(int index, const Options& options) {
  v1::Hello hello;
  const std::string node = Cat(1000 + (index / kGpusPerNode)).substr(1);
  hello.set_name(Cat("sim", node, "-gpu", index % kGpusPerNode));
  hello.set_device_id(Cat("GPU-", Hex(Sha256::Of(hello.name())).substr(0, 36)));
  hello.set_instance(RandomHex(8));
  hello.set_protocol(kProtocol);
  (*hello.mutable_labels())["node"] = Cat("sim", node);
  (*hello.mutable_labels())["rack"] = Cat(index / 64);
  hello.mutable_card()->set_uuid(hello.device_id());
  hello.mutable_card()->set_serial(Cat(1'650'000'000'000 + index));
  v1::Environment& environment = *hello.mutable_environment();
  environment.set_architecture(KindOf(index).architecture);
  environment.set_model(KindOf(index).model);
  for (const char* key : {"build", "compiler", "cuda_driver", "cuda_runtime", "jit", "mig", "nvcc"})
    (*environment.mutable_settings())[key] = "simulated";
  (*environment.mutable_settings())["driver"] = options.driver;
  return hello;
}

// One thread drives them all. A tag of the queue is the function to call next.
using Next = std::function<void(bool)>;
void* Then(Next next) { return new Next(std::move(next)); }

class Agent {
 public:
  Agent(int index, const Options& options, grpc::CompletionQueue& queue)
      : options_(options), kind_(KindOf(index)), hello_(HelloOf(index, options)), queue_(queue) {}

  void Tick(SteadyClock::time_point now) {
    if (now < next_duty_) return;
    if (!link_) return Connect();
    next_duty_ = now + heartbeat_;
    v1::AgentMessage message;
    message.mutable_heartbeat();
    Send(link_, std::move(message));
  }

 private:
  struct Link {
    std::unique_ptr<v1::AgentService::Stub> stub;
    grpc::ClientContext enrol_context;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<v1::EnrolResponse>> enrolment;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::AgentMessage, v1::CoordinatorMessage>> stream;
    v1::EnrolResponse enrolled;
    grpc::Status status;
    v1::CoordinatorMessage incoming;
    std::deque<v1::AgentMessage> unsent;
  };
  using LinkPointer = std::shared_ptr<Link>;

  void Connect() {
    next_duty_ = SteadyClock::time_point::max();
    const LinkPointer link = link_ = std::make_shared<Link>();
    link->stub = v1::AgentService::NewStub(OpenChannel(options_.credentials));
    if (!secret_.empty()) return Open(link);
    v1::EnrolRequest request;
    *request.mutable_hello() = hello_;
    Authorize(link->enrol_context, options_.credentials.token);
    link->enrolment = link->stub->AsyncEnrol(&link->enrol_context, request, &queue_);
    link->enrolment->Finish(&link->enrolled, &link->status, Then([this, link](bool) {
      secret_ = link->enrolled.secret();
      link->status.ok() ? Open(link) : Retry();
    }));
  }

  void Open(const LinkPointer& link) {
    Authorize(link->context, secret_);
    link->stream = link->stub->AsyncWork(&link->context, &queue_, Then([this, link](bool is_ok) {
      v1::AgentMessage message;
      *message.mutable_hello() = hello_;
      if (is_ok) Send(link, std::move(message));
      Read(link);
    }));
  }

  void Retry() {
    link_.reset();
    next_duty_ = SteadyClock::now() + backoff_.Next();
  }

  void Read(const LinkPointer& link) {
    link->stream->Read(&link->incoming, Then([this, link](bool is_ok) {
      if (is_ok) Handle(link, link->incoming);
      if (is_ok) return Read(link);
      link->stream->Finish(&link->status, Then([link](bool) {}));
      Retry();
    }));
  }

  static void Send(const LinkPointer& link, v1::AgentMessage message) {
    link->unsent.push_back(std::move(message));
    if (link->unsent.size() == 1) Write(link);
  }

  static void Write(const LinkPointer& link) {
    link->stream->Write(link->unsent.front(), Then([link](bool is_ok) {
                          if (!is_ok) return;
                          link->unsent.pop_front();
                          if (!link->unsent.empty()) Write(link);
                        }));
  }

  void Handle(const LinkPointer& link, const v1::CoordinatorMessage& message) {
    v1::AgentMessage answer;
    answer.set_is_ready(true);
    if (message.has_welcome()) {
      heartbeat_ = Duration(message.welcome().heartbeat_ms());
      next_duty_ = SteadyClock::now() + heartbeat_;
      backoff_ = {};
      Send(link, std::move(answer));
    } else if (message.has_task()) {
      *answer.mutable_result()->mutable_lease() = message.task().lease();
      *answer.mutable_result()->mutable_environment() = hello_.environment();
      *answer.mutable_result()->mutable_outcome() = Answer(message.task());
      Send(link, std::move(answer));
    }
  }

  v1::Outcome Answer(const v1::Task& task) {
    v1::Outcome outcome;
    if (task.has_probe()) {
      outcome.mutable_problem()->set_kind(v1::PROBLEM_KIND_SKIPPED);
      outcome.mutable_problem()->set_reason("a simulated device has no elements to show");
      return outcome;
    }
    const Digest id = CaseId(task.spec());
    const bool is_wrong = hello_.name() == options_.faulty && task.spec().gemm().m() % 64 == 0;
    outcome.set_input_digest(id);
    v1::DigestCount& count = *outcome.add_digests();
    count.set_digest(Sha256::Of(is_wrong ? id + "wrong" : id));
    count.set_count(task.repeats());
    const double time =
        (5 + (Cost(task.spec(), task.variation(), 1) / kind_.multiply_adds_per_microsecond)) *
        std::uniform_real_distribution(0.98, 1.02)(random_);
    v1::Timing& timing = *outcome.mutable_timing();
    timing.set_warm_up_microseconds(3 * time);
    timing.set_median_microseconds(time);
    timing.set_least_microseconds(0.99 * time);
    timing.set_most_microseconds(1.03 * time);
    v1::Conditions& conditions = *outcome.mutable_conditions();
    conditions.set_sm_clock_mhz(1980);
    conditions.set_memory_clock_mhz(2619);
    conditions.set_power_limit_watts(700);
    conditions.set_celsius(55);
    conditions.set_corrected_errors(0);
    conditions.set_uncorrected_errors(0);
    return outcome;
  }

  const Options& options_;
  const Kind& kind_;
  const v1::Hello hello_;
  grpc::CompletionQueue& queue_;
  std::string secret_;
  LinkPointer link_;
  Backoff backoff_;
  Duration heartbeat_{};
  SteadyClock::time_point next_duty_;
  std::minstd_rand random_{std::random_device()()};
};

[[noreturn]] void Simulate(const Options& options) {
  constexpr Duration kTick = 50ms;
  RaiseDescriptorLimit();
  grpc::CompletionQueue queue;
  std::deque<Agent> agents;
  for (SteadyClock::time_point next_tick;;) {
    if (const auto now = SteadyClock::now(); now >= next_tick) {
      for (int i = 0; i < 25 && std::ssize(agents) < options.agents; ++i)
        agents.emplace_back(static_cast<int>(agents.size()), options, queue);
      for (Agent& agent : agents) agent.Tick(now);
      next_tick = SteadyClock::now() + kTick;
    }
    void* tag = nullptr;
    bool is_ok = false;
    const auto event = queue.AsyncNext(&tag, &is_ok, std::chrono::system_clock::now() + kTick);
    if (event == grpc::CompletionQueue::GOT_EVENT)
      (*std::unique_ptr<Next>(static_cast<Next*>(tag)))(is_ok);
  }
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) try {
  if (argc != 5)
    throw std::invalid_argument("usage: simulated_agents CREDENTIALS AGENTS DRIVER FAULTY");
  reprofarm::Simulate(
      {reprofarm::Credentials::Read(argv[1]), std::stoi(argv[2]), argv[3], argv[4]});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
