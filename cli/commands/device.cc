#include <array>

#include "base/error.h"
#include "base/format/printable.h"
#include "base/text.h"
#include "cli/client/device_choice.h"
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
     {"retire", v1::DEVICE_STATE_RETIRED,
      "Take a device out of service and off the list, and close its findings"}}};

// The base of the commands that act on each of the devices that they are told.
class ForEachDeviceCommand : public FarmCommand {
 protected:
  void DeclareChoice(Flags& flags) {
    choice_.DeclareNames(flags, "DEVICE", "The name or the id of each");
    choice_.DeclareLabels(flags);
    choice_.DeclareFinding(flags);
  }

  std::vector<DeviceChoice::Chosen> Choose(FarmClient& client) const {
    if (choice_.IsEmpty()) throw BadInput("name a DEVICE, or give --node, --label or --finding");
    return choice_.Resolve(client);
  }

  bool NamesOne() const { return choice_.HasOnlyNames() && choice_.names().size() == 1; }

 private:
  DeviceChoice choice_;
};

// A node or a label does not undo what was decided about one of its cards: draining a node and
// returning it leaves its quarantined card so.
bool AppliesByLabel(v1::DeviceState from, v1::DeviceState to) {
  if (to == v1::DEVICE_STATE_IN_SERVICE) return from == v1::DEVICE_STATE_DRAINED;
  if (to == v1::DEVICE_STATE_DRAINED) return from == v1::DEVICE_STATE_IN_SERVICE;
  return from != to && from != v1::DEVICE_STATE_RETIRED;
}

std::string FormatChange(const v1::Device& device) {
  return Cat(Printable(device.name()), " is now ", Word(device.state()), ".\n");
}

class ChangeCommand final : public ForEachDeviceCommand {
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
    DeclareChoice(flags);
    DeclareNote(flags, *change_.mutable_note());
    if (verb_.state != v1::DEVICE_STATE_IN_SERVICE) return;
    flags.Switch("--force", "Even with an open, proved fault whose soak it has not passed", force_);
  }

  ExitCode Call(FarmClient& client) override {
    change_.set_force(force_);
    v1::DeviceList changed;
    std::string text;
    ExitCode code = ExitCode::kPass;
    for (const auto& [device, is_named] : Choose(client)) {
      change_.set_device(device.name());
      if (NamesOne()) return Print(client.ChangeDevice(change_), FormatChange);
      if (!is_named && !AppliesByLabel(device.state(), verb_.state)) {
        text += Cat(Printable(device.name()), " stays ", Word(device.state()), ".\n");
        continue;
      }
      try {
        const v1::Device now = client.ChangeDevice(change_);
        text += FormatChange(now);
        *changed.add_devices() = now;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kBadInput) throw;
        std::cerr << Printable(Cat("reprofarm: ", device.name(), ": ", error.what())) << '\n';
        code = ExitCode::kBadInput;
      }
    }
    Print(changed, [&](const v1::DeviceList&) { return text; });
    return code;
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

class LogCommand final : public ForEachDeviceCommand {
 public:
  Help Describe() const override {
    return {
        .name = "device log",
        .summary = "Show who changed a device's state, when and why",
        .example = "reprofarm device log node7-gpu-cf57fe66 --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override { DeclareChoice(flags); }

  ExitCode Call(FarmClient& client) override {
    v1::DeviceLog all;
    std::string text;
    for (const DeviceChoice::Chosen& it : Choose(client)) {
      v1::DeviceRequest request;
      request.set_device(it.device.id());
      const v1::DeviceLog log = client.GetDeviceLog(request);
      all.MergeFrom(log);
      text += Cat(NamesOne() ? "" : Printable(it.device.name()) + ":\n", FormatLog(log));
    }
    return Print(all, [&](const v1::DeviceLog&) { return text; });
  }
};

}  // namespace

void AddDeviceCommands(Commands& commands) {
  for (const Verb& verb : kVerbs) commands.push_back(std::make_unique<ChangeCommand>(verb));
  commands.push_back(std::make_unique<LogCommand>());
}

}  // namespace reprofarm
