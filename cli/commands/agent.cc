#include <algorithm>
#include <list>

#include "agent/supervisor/supervisor.h"
#include "agent/worker/drill.h"
#include "base/log.h"
#include "cli/client/farm_client.h"
#include "cli/client/gpu_census.h"
#include "cli/commands/commands.h"
#include "cli/config/agent_config.h"
#include "cli/flags/device_flags.h"
#include "model/checkpoint/locate.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// Returns the worst of their exit codes. A container that has lost its GPUs gets them back only by
// a restart, so if one agent leaves for that, the idle ones are stopped too.
ExitCode WaitForAll(std::list<ChildProcess>& agents, const StopSignal& stop, bool is_service) {
  ExitCode worst = ExitCode::kPass;
  bool has_lost_gpus = false;
  while (!agents.empty()) {
    const bool is_stopping = has_lost_gpus || stop.Wait(100ms);
    agents.remove_if([&](ChildProcess& agent) {
      if (is_stopping) agent.Terminate();
      const std::optional<ExitStatus> status = agent.Wait(is_stopping ? 100ms : 0ms);
      if (!status) return false;
      const ExitCode code = status->signal != 0 || status->is_unreadable
                                ? ExitCode::kIncomplete
                                : static_cast<ExitCode>(status->code);
      if (code != ExitCode::kPass) LogWarning("one GPU's agent ", status->Describe());
      if (is_service && code == ExitCode::kIncomplete && !is_stopping) {
        has_lost_gpus = CountGpuHardware().device_nodes == 0;
      }
      worst = std::max(worst, code);
      return true;
    });
  }
  return worst;
}

class AgentCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "agent",
            .summary = "Put a device to work for a coordinator",
            .example =
                "reprofarm agent --credentials agent.credentials --device all --state agent-state"};
  }

  void Declare(Flags& flags) override {
    flags_ = &flags;
    connection_.Declare(flags);
    flags
        .Text("--device", "DEVICE",
              "cuda:N, a GPU's or MIG slice's UUID, all (every GPU), cpu, or cpu:avx512, :avx2, "
              ":neon or :scalar",
              options_.worker.device)
        .Required();
    flags.Text("--state", "DIR", "For the device's identity and its undelivered results", state_)
        .Required();
    flags.Add("--name", "NAME", "The device's name (default: the host's and the device's)",
              [this](const std::string& name) {
                CheckName("the name", name);
                options_.name = name;
              });
    flags
        .Add("--label", "KEY=VALUE", "For a suite's `select`; repeatable",
             [this](const std::string& label) { AddLabel(label); })
        .Repeatable();
    flags.Texts("--models", "DIR",
                "The only place to read models from; repeatable (default: the hub cache)",
                options_.worker.model_roots);
    flags.Texts("--pull", "PATTERN",
                "Download missing models whose hub names match, such as 'Qwen/*'; repeatable",
                options_.worker.pull_patterns);
    flags.Text("--config", "FILE", "Lists the programs that a suite's [[command]] may run here",
               config_);
    DeclareMemoryLimit(flags, options_.worker.memory_limit);
    flags
        .Time("--idle-timeout", "When an idle worker lets go of the device and its model",
              idle_limit_)
        .Default("30s");
    flags.Time("--drain-time", "How long it may finish its task after SIGTERM", drain_limit_)
        .Default("20s");
    flags.Text("--check", "COMMAND", "Start a task only while this shell command succeeds",
               options_.check);
    flags.Switch("--share-gpu", "Work even while another process uses the GPU",
                 options_.shares_gpu);
    flags.Switch("--once", "Wait for work, do it and its follow-ups, and leave", once_);
    flags.Time("--wait", "How long --once waits", wait_).Default("30s");
    DeclareEmulate(flags, options_.worker.emulated);
    DeclareCostCap(flags, options_.cost_cap);
    flags.Time("--task-timeout",
               "When a task with no progress counts as hung (default: grows with its cost)",
               options_.task_limit);
    flags.Add("--inject", "FAULT", Cat("A fire drill: ", Join(Drill::Names(), ", ")),
              [this](const std::string& name) { SetDrill(name); });
    flags.Switch("--quiet", "Log warnings alone", quiet_);
  }

  ExitCode Run() override {
    const StopSignal stop;
    SetUpLog(options_.name.empty() ? options_.worker.device : options_.name,
             quiet_ ? Severity::kWarning : Severity::kInfo);
    if (wait_ && !once_) throw BadInput("--wait needs --once");
    if (!options_.worker.emulated.empty() && !options_.worker.device.starts_with("cpu"))
      throw BadInput("--emulate needs --device cpu");
    for (const std::string& root : options_.worker.model_roots) {
      if (!std::filesystem::is_directory(root))
        throw BadInput("--models: ", root, " is not a folder");
    }
    if (!config_.empty()) options_.worker.programs = ReadAgentConfig(config_);
    options_.credentials = connection_.Read();
    if (options_.worker.device == "all") return RunOnEveryGpu(stop);

    options_.state_root = state_;
    options_.worker.uploads = (options_.state_root / "uploads").string();
    options_.worker.scratch = (options_.state_root / "outputs").string();
    if (options_.worker.model_roots.empty())
      options_.worker.model_roots = {HubCacheFolder().string()};
    options_.idle_limit = idle_limit_.value_or(options_.idle_limit);
    options_.drain_limit = drain_limit_.value_or(options_.drain_limit);
    if (once_) options_.once_wait = wait_.value_or(30s);
    if (!options_.worker.drill.empty())
      LogWarning("fire drill: injecting \"", options_.worker.drill, '"');
    RunAgent(options_, stop);
    return ExitCode::kPass;
  }

 private:
  void AddLabel(const std::string& label) {
    const size_t equals = label.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw BadInput('"', label, "\" is not KEY=VALUE");
    CheckName("a label", label);
    options_.labels[label.substr(0, equals)] = label.substr(equals + 1);
  }

  void SetDrill(const std::string& name) {
    static_cast<void>(Drill(name));
    options_.worker.drill = name;
  }

  ExitCode RunOnEveryGpu(const StopSignal& stop) {
    const GpuCensus census = TakeGpuCensus();
    if (census.usable.empty()) throw Error(ErrorKind::kNotFound, "--device all: ", census.why_none);
    for (const std::string& untested : census.untested) LogWarning(untested);
    std::list<ChildProcess> agents;
    for (const std::string& uuid : census.usable) {
      std::vector<std::string> arguments = {
          "agent", "--device", uuid, "--name",
          DeviceName(options_.name.empty() ? HostName() : options_.name, uuid)};
      std::ranges::copy(flags_->GivenExcept({"--device", "--name"}), std::back_inserter(arguments));
      agents.emplace_back(arguments);
    }
    return WaitForAll(agents, stop, /*is_service=*/!once_);
  }

  const Flags* flags_ = nullptr;
  ConnectionFlags connection_;
  AgentOptions options_;
  std::string state_;
  std::string config_;
  bool once_ = false;
  std::optional<Duration> wait_;
  std::optional<Duration> idle_limit_;
  std::optional<Duration> drain_limit_;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeAgentCommand() { return std::make_unique<AgentCommand>(); }

}  // namespace reprofarm
