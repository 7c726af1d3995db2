#include "agent/worker.h"

#include "agent/executor.h"
#include "agent/message_socket.h"
#include "base/process.h"
#include "base/version.h"
#include "kernels/devices.h"
#include "proto/worker.pb.h"

namespace reprofarm {
namespace {

internal::OpenedDevice Describe(const DeviceInfo& info) {
  internal::OpenedDevice device;
  device.set_id(info.id);
  device.set_is_gpu(info.is_gpu);
  v1::Environment& environment = *device.mutable_environment();
  environment.set_architecture(info.architecture);
  environment.set_model(Printable(info.model));
  auto& settings = *environment.mutable_settings();
  for (const auto& [key, value] : info.environment) settings[key] = Printable(value);
  settings["build"] = BuildVersion();
  settings["compiler"] = CompilerVersion();
  return device;
}

}  // namespace

std::vector<std::string> WorkerOptions::Arguments() const {
  std::vector<std::string> arguments = {"worker", Cat("--device=", device)};
  for (const std::string& root : model_roots) arguments.push_back(Cat("--models=", root));
  if (!drill.empty()) arguments.push_back(Cat("--inject=", drill));
  return arguments;
}

void RunWorker(const WorkerOptions& options) {
  MessageSocket supervisor{Descriptor(ChildProcess::kChannelDescriptor)};
  internal::WorkerMessage reply;
  std::unique_ptr<Backend> backend;
  try {
    backend = OpenBackend(options.device);
    *reply.mutable_opened() = Describe(backend->info());
  } catch (const Error& error) {
    reply.set_cannot_open(Printable(error.what()));
  }
  supervisor.Send(reply);
  if (backend == nullptr) return;

  Executor executor(*backend, {options.model_roots.begin(), options.model_roots.end()},
                    Drill(options.drill));
  for (v1::Task task;;) {
    switch (supervisor.Receive(task)) {
      case MessageSocket::Received::kClosed:
        return;
      case MessageSocket::Received::kNothingYet:
        WaitReadable({supervisor.descriptor()}, Duration::max());
        break;
      case MessageSocket::Received::kMessage:
        *reply.mutable_outcome() = executor.Run(task);
        supervisor.Send(reply);
        break;
    }
  }
}

}  // namespace reprofarm
