#include "agent/worker/worker.h"

#include <google/protobuf/text_format.h>

#include <functional>

#include "agent/worker/executor.h"
#include "agent/worker/message_socket.h"
#include "base/format/printable.h"
#include "base/system/process.h"
#include "base/version.h"
#include "kernels/devices.h"
#include "proto/environment.h"
#include "proto/worker.pb.h"

namespace reprofarm {
namespace {

internal::OpenedDevice Describe(const DeviceInfo& info, const NvidiaCard* card) {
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
  if (info.is_gpu) device.mutable_card()->set_pci_address(info.pci_address);
  if (card != nullptr) {
    device.mutable_card()->set_uuid(Printable(card->Uuid()));
    device.mutable_card()->set_serial(Printable(card->Serial()));
    device.mutable_card()->set_vbios(Printable(card->Vbios()));
  }
  return device;
}

// Returns a callback that sends progress to the supervisor a few times a second at most.
Progress ReportTo(MessageSocket& supervisor) {
  return [&supervisor, next = SteadyClock::now()](std::string_view activity, int64_t done,
                                                  int64_t total) mutable {
    if (SteadyClock::now() < next) return;
    next = SteadyClock::now() + std::chrono::milliseconds(200);
    internal::WorkerMessage message;
    message.mutable_progress()->set_activity(Printable(activity));
    message.mutable_progress()->set_percent(
        static_cast<int32_t>(100 * done / std::max<int64_t>(total, 1)));
    supervisor.Send(message);
  };
}

void SendSoFar(MessageSocket& supervisor, v1::Outcome outcome) {
  internal::WorkerMessage message;
  *message.mutable_so_far() = std::move(outcome);
  supervisor.Send(message);
}

WorkerExit ExitFor(const Error& error) {
  if (error.kind() == ErrorKind::kDevice) return WorkerExit::kDeviceFailed;
  const bool is_in_use =
      error.kind() == ErrorKind::kInUse || error.kind() == ErrorKind::kOutOfMemory;
  return is_in_use ? WorkerExit::kDeviceInUse : WorkerExit::kDeviceOutOfReach;
}

}  // namespace

std::vector<std::string> WorkerOptions::Arguments() const {
  std::vector<std::string> arguments = {"worker", Cat("--device=", device),
                                        Cat("--uploads=", uploads), Cat("--scratch=", scratch)};
  if (!programs.empty()) arguments.push_back(Cat("--programs=", programs));
  for (const std::string& root : model_roots) arguments.push_back(Cat("--models=", root));
  for (const std::string& pattern : pull_patterns) arguments.push_back(Cat("--pull=", pattern));
  if (memory_limit > 0) arguments.push_back(Cat("--memory-limit=", memory_limit));
  if (!emulated.empty()) arguments.push_back(Cat("--emulate=", emulated));
  if (!drill.empty()) arguments.push_back(Cat("--inject=", drill));
  return arguments;
}

WorkerExit RunWorker(const WorkerOptions& options) {
  MessageSocket supervisor{Descriptor(ChildProcess::kChannelDescriptor)};
  internal::WorkerMessage reply;
  std::unique_ptr<Backend> backend;
  std::shared_ptr<NvidiaCard> card;
  try {
    backend = OpenOnlyBackend(options.device);
    if (!options.emulated.empty()) backend->Emulate(options.emulated);
    card = NvidiaCard::Open(backend->info().pci_address, backend->info().id);
    *reply.mutable_opened() = Describe(backend->info(), card.get());
  } catch (const Error& error) {
    reply.set_cannot_open(Printable(error.what()));
    supervisor.Send(reply);
    return ExitFor(error);
  }
  supervisor.Send(reply);

  if (options.memory_limit > 0) backend->LimitMemory(options.memory_limit);
  const ModelAccess access{.roots = {options.model_roots.begin(), options.model_roots.end()},
                           .pull_patterns = options.pull_patterns};
  internal::Programs programs;
  if (!google::protobuf::TextFormat::ParseFromString(options.programs, &programs)) {
    throw BadInput("--programs cannot be read");
  }
  Executor::Options settings{.models = access,
                             .uploads = options.uploads,
                             .programs = programs,
                             .device = backend->info(),
                             .scratch = Path(options.scratch) / backend->info().id,
                             .drill = Drill(options.drill),
                             .progress = ReportTo(supervisor),
                             .so_far = std::bind_front(SendSoFar, std::ref(supervisor)),
                             .card = card,
                             .is_slice = IsMigSlice(reply.opened().environment())};
  auto executor = std::make_unique<Executor>(*backend, settings);
  for (v1::Task task;;) {
    switch (supervisor.Receive(task)) {
      case MessageSocket::Received::kClosed:
        return WorkerExit::kServed;
      case MessageSocket::Received::kNothingYet:
        WaitReadable({supervisor.descriptor()}, Duration::max());
        break;
      case MessageSocket::Received::kMessage:
        if (ReleasesGpuFor(task, backend->info().is_gpu)) {
          executor.reset();
          backend = OpenBackend("cpu:scalar");
          ReleaseGpu();
          executor = std::make_unique<Executor>(*backend, settings);
        }
        *reply.mutable_outcome() = executor->Run(task);
        supervisor.Send(reply);
        break;
    }
  }
}

}  // namespace reprofarm
