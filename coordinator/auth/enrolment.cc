#include "coordinator/auth/enrolment.h"

#include "base/format/quantities.h"
#include "base/log.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/history/retirement.h"
#include "proto/environment.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxHelloBytes = 64 << 10;

void LogNewHolder(Store& store, const StoredDevice& device, const v1::Hello& hello, int64_t token,
                  Time now) {
  v1::DeviceChange change;
  change.set_device(device.hello.name());
  change.set_state(device.state);
  v1::Note& note = *change.mutable_note();
  note.set_by("the coordinator");
  note.set_reason(Cat(hello.name(), " enrolled ", hello.device_id(), " again, with token ", token,
                      "; its former secret is void"));
  *note.mutable_at() = ToTimestamp(now);
  store.devices().ChangeDevice(device.id, change);
  LogWarning(note.reason());
}

}  // namespace

void CheckHello(const v1::Hello& hello) {
  if (hello.protocol() < 0 || hello.protocol() > kProtocol) {
    throw BadInput("the agent speaks protocol ", hello.protocol(), ", and this coordinator up to ",
                   kProtocol, "; upgrade the coordinator first");
  }
  CheckName("a device's id", hello.device_id());
  CheckName("an agent's name", hello.name());
  CheckName("an architecture", hello.environment().architecture());
  if (hello.ByteSizeLong() > kMaxHelloBytes) {
    throw BadInput("an agent's labels and environment exceed ", kMaxHelloBytes, " bytes");
  }
}

Error AlreadyHeld(const std::string& name) {
  return Error(
      ErrorKind::kInUse, "another agent, ", name,
      ", holds this device; stop one of them, or if this state folder is a copy, empty it");
}

std::string Enrol(Store& store, const std::string& token, const v1::Hello& hello, Duration grace,
                  Time now) {
  const int64_t token_id = Authorize(store, token, v1::ROLE_AGENT);
  CheckHello(hello);
  std::string secret = RandomHex(32);
  const std::optional<StoredDevice> device = store.devices().FindDevice(hello.device_id());
  if (!device) {
    if (store.devices().CountDevices() >= kMaxDevices) {
      throw BadInput("this coordinator has its limit of ", kMaxDevices, " devices");
    }
    RecallRetiredSuspects(store, CardOf(hello));
    store.tokens().SetSecret(store.devices().AddDevice(hello, token_id, now), secret, token_id);
    LogInfo(hello.name(), " enrolled as ", hello.device_id());
    return secret;
  }
  if (device->hello.device_id() != hello.device_id()) {
    throw BadInput("the id ", hello.device_id(), " is another device's name");
  }
  if (device->connected) throw AlreadyHeld(device->hello.name());
  if (device->may_return && std::chrono::abs(now - device->last_seen) < grace) {
    throw Error(ErrorKind::kInUse, "this device's agent, ", device->hello.name(),
                ", was cut off, and has ", FormatDuration(grace), " to come back");
  }
  store.tokens().SetSecret(device->id, secret, token_id);
  LogNewHolder(store, *device, hello, token_id, now);
  return secret;
}

}  // namespace reprofarm
