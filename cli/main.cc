#include <csignal>
#include <filesystem>
#include <iostream>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format/printable.h"
#include "base/system/process.h"
#include "cli/commands/commands.h"

namespace reprofarm {
namespace {

ExitCode PrintError(std::string_view message, ExitCode code) {
  std::cerr << Cat("reprofarm: ", Printable(message), '\n');
  return code;
}

// An error that is not the user's says nothing about the devices, so it counts as incomplete.
ExitCode ExitCodeOf(ErrorKind kind) {
  const bool is_user_error = kind == ErrorKind::kBadInput || kind == ErrorKind::kNotFound ||
                             kind == ErrorKind::kDenied || kind == ErrorKind::kInUse;
  return is_user_error ? ExitCode::kBadInput : ExitCode::kIncomplete;
}

// Returns the commands in the order in which the help lists them.
Commands AllCommands() {
  Commands commands;
  for (const auto make :
       {MakeLocalCommand, MakeCoordinatorCommand, MakeAgentCommand, MakeWorkerCommand,
        MakeProgramMonitorCommand, MakeAdmissionCheckCommand, MakeRunCommand, MakeCancelCommand,
        MakeRunsCommand, MakeReportCommand, MakeFindingsCommand, MakeExplainCommand,
        MakeReplayCommand, MakeCloseCommand, MakeCompareCommand, MakeDevicesCommand}) {
    commands.push_back(make());
  }
  AddDeviceCommands(commands);
  AddBaselineCommands(commands);
  AddTokenCommands(commands);
  for (const auto make :
       {MakeBackupCommand, MakePullCommand, MakeGemmCommand, MakeGenerateCommand, MakeScoreCommand,
        MakeTokenizeCommand, MakeBenchGemmCommand, MakeBenchModelCommand}) {
    commands.push_back(make());
  }
  return commands;
}

ExitCode Main(std::span<char*> arguments) {
  try {
    FollowParent();
    KeepOpenSslAtExit();
    std::signal(SIGPIPE, SIG_IGN);  // A closed log or pipe must not replace the exit code.
    std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, like a full disk.
    // If SIGCHLD is inherited as ignored, the kernel discards the exit status of every child.
    std::signal(SIGCHLD, SIG_DFL);
    const ExitCode code = Dispatch(AllCommands(), arguments);
    if (std::cout.flush() || errno == EPIPE || code != ExitCode::kPass) return code;
    return PrintError(Cat("cannot write the result: ", SystemError()), ExitCode::kIncomplete);
  } catch (const Error& error) {
    return PrintError(error.what(), ExitCodeOf(error.kind()));
  } catch (const std::filesystem::filesystem_error& error) {
    return PrintError(Cat(error.path1().string(), ": ", error.code().message()),
                      ExitCode::kBadInput);
  } catch (const std::bad_alloc&) {
    return PrintError("the host is out of memory", ExitCode::kIncomplete);
  } catch (const std::exception& error) {
    return PrintError(error.what(), ExitCode::kIncomplete);
  }
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) { return static_cast<int>(reprofarm::Main(std::span(argv, argc))); }
