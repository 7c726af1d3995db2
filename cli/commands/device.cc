#include <array>

#include "base/format/printable.h"
#include "base/text.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"

namespace reprofarm {
namespace {

struct Verb {
  const char* name;
  v1::DeviceState state;
  const char* summary;
};

constexpr std::array<Verb, 4> kVerbs = {
    {{"drain", v1::DEVICE_STATE_DRAINED, "Stop giving a device work, and expect none of it"},
     {"quarantine", v1::DEVICE_STATE_QUARANTINED,
      "Take a device's vote; it works only in runs that name it"},
     {"return", v1::DEVICE_STATE_IN_SERVICE, "Put a device back in service"},
     {"retire", v1::DEVICE_STATE_RETIRED, "Take a device out of service, and off the list"}}};

template <typename Request>
void DeclareDevice(Flags& flags, Request& request) {
  flags
      .Add("DEVICE", "NAME", "Its name or its id",
           [&request](const std::string& name) { request.set_device(Printable(name)); })
      .Required();
}

class ChangeCommand final : public FarmCommand {
 public:
  explicit ChangeCommand(const Verb& verb) : verb_(verb) { change_.set_state(verb.state); }

  Help Describe() const override {
    return {
        .name = Cat("device ", verb_.name),
        .summary = verb_.summary,
        .example = Cat(
            "reprofarm device ", verb_.name,
            " node7-gpu-cf57fe66 --reason 'finding 12-1' --credentials farm/operator.credentials"),
        .group_summary = "Drain, quarantine, return or retire a device, or show its log"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    DeclareDevice(flags, change_);
    DeclareNote(flags, *change_.mutable_note());
    if (verb_.state != v1::DEVICE_STATE_IN_SERVICE) return;
    flags.Switch("--force", "Even with an open, proved fault whose soak it has not passed", force_);
  }

  ExitCode Call(FarmClient& client) override {
    change_.set_force(force_);
    return Print(client.ChangeDevice(change_), [](const v1::Device& device) {
      return Cat(Printable(device.name()), " is now ", Word(device.state()), ".\n");
    });
  }

 private:
  Verb verb_;
  v1::DeviceChange change_;
  bool force_ = false;
};

std::string FormatLog(const v1::DeviceLog& log) {
  std::string text;
  for (const v1::DeviceChange& change : log.changes()) {
    text += Cat(Word(change.state()), change.force() ? " by force, " : ", ",
                NoteText(change.note()), '\n');
  }
  return text.empty() ? "It has always been in service.\n" : text;
}

class LogCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {
        .name = "device log",
        .summary = "Show who changed a device's state, when and why",
        .example = "reprofarm device log node7-gpu-cf57fe66 --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override { DeclareDevice(flags, request_); }
  ExitCode Call(FarmClient& client) override {
    return Print(client.GetDeviceLog(request_), FormatLog);
  }

 private:
  v1::DeviceRequest request_;
};

}  // namespace

void AddDeviceCommands(Commands& commands) {
  for (const Verb& verb : kVerbs) commands.push_back(std::make_unique<ChangeCommand>(verb));
  commands.push_back(std::make_unique<LogCommand>());
}

}  // namespace reprofarm
