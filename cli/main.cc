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

ExitCode Complain(std::string_view message, ExitCode code) {
  std::cerr << Cat("reprofarm: ", Printable(message), '\n');
  return code;
}

// Whatever else goes wrong leaves the question open, and so is neither a pass nor a finding.
ExitCode ExitCodeOf(ErrorKind kind) {
  const bool is_the_users = kind == ErrorKind::kBadInput || kind == ErrorKind::kNotFound ||
                            kind == ErrorKind::kDenied || kind == ErrorKind::kInUse;
  return is_the_users ? ExitCode::kBadInput : ExitCode::kIncomplete;
}

// In the order of the help.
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
  for (const auto make : {MakeBackupCommand, MakePullCommand, MakeGemmCommand, MakeGenerateCommand,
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
    std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes is a full disk like any other.
    // If it is inherited as ignored, the kernel throws away the exit status of every child.
    std::signal(SIGCHLD, SIG_DFL);
    const ExitCode code = Dispatch(AllCommands(), arguments);
    if (std::cout.flush() || errno == EPIPE || code != ExitCode::kPass) return code;
    return Complain(Cat("cannot write the result: ", SystemError()), ExitCode::kIncomplete);
  } catch (const Error& error) {
    return Complain(error.what(), ExitCodeOf(error.kind()));
  } catch (const std::filesystem::filesystem_error& error) {
    return Complain(Cat(error.path1().string(), ": ", error.code().message()), ExitCode::kBadInput);
  } catch (const std::bad_alloc&) {
    return Complain("the host is out of memory", ExitCode::kIncomplete);
  } catch (const std::exception& error) {
    return Complain(error.what(), ExitCode::kIncomplete);
  }
}

}  // namespace
}  // namespace reprofarm

int main(int argc, char** argv) { return static_cast<int>(reprofarm::Main(std::span(argv, argc))); }
