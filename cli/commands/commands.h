// The factories of all commands. Each is defined in the file of this folder that is named for it.
#pragma once

#include <memory>
#include <vector>

#include "cli/flags/command.h"

namespace reprofarm {

std::unique_ptr<Command> MakeLocalCommand();
std::unique_ptr<Command> MakeCoordinatorCommand();
std::unique_ptr<Command> MakeAgentCommand();
std::unique_ptr<Command> MakeWorkerCommand();
std::unique_ptr<Command> MakeProgramMonitorCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeCancelCommand();
std::unique_ptr<Command> MakeBackupCommand();
std::unique_ptr<Command> MakeDevicesCommand();
std::unique_ptr<Command> MakeRunsCommand();
std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakeAdmissionCheckCommand();
std::unique_ptr<Command> MakeFindingsCommand();
std::unique_ptr<Command> MakeExplainCommand();
std::unique_ptr<Command> MakeReplayCommand();
std::unique_ptr<Command> MakeCloseCommand();
std::unique_ptr<Command> MakeCompareCommand();
std::unique_ptr<Command> MakePullCommand();
std::unique_ptr<Command> MakeGemmCommand();
std::unique_ptr<Command> MakeGenerateCommand();
std::unique_ptr<Command> MakeScoreCommand();
std::unique_ptr<Command> MakeTokenizeCommand();
std::unique_ptr<Command> MakeBenchGemmCommand();
std::unique_ptr<Command> MakeBenchModelCommand();

// Each function below adds a group of commands that share their first word.
using Commands = std::vector<std::unique_ptr<Command>>;
void AddBaselineCommands(Commands& commands);
void AddDeviceCommands(Commands& commands);
void AddTokenCommands(Commands& commands);

}  // namespace reprofarm
