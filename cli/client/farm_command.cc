#include "cli/client/farm_command.h"

#include <cstdlib>

#include "base/format/printable.h"
#include "base/system/process.h"
#include "base/text.h"

namespace reprofarm {

void DeclareNote(Flags& flags, v1::Note& note) {
  const char* user = std::getenv("USER");
  note.set_by(Printable(Cat(user == nullptr ? "someone" : user, '@', HostName())));
  flags
      .Add("--reason", "TEXT", "Why, for the log",
           [&note](const std::string& text) { note.set_reason(Printable(text)); })
      .Required();
  flags.Add("--by", "NAME", "Who decides (default: your user and host)",
            [&note](const std::string& text) { note.set_by(Printable(text)); });
}

void DeclareFinding(Flags& flags, v1::FindingRequest& request) {
  flags
      .Add("FINDING", "ID", "As a report or `reprofarm findings` gives it",
           [&request](const std::string& id) { request.set_finding(Printable(id)); })
      .Required();
}

ExitCode ExitCodeOf(v1::Verdict verdict) {
  if (verdict == v1::VERDICT_PASS) return ExitCode::kPass;
  return verdict == v1::VERDICT_FAIL ? ExitCode::kFail : ExitCode::kIncomplete;
}

}  // namespace reprofarm
