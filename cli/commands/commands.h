// One file in this folder makes each.
#pragma once

#include <memory>

#include "cli/command.h"

namespace reprofarm {

std::unique_ptr<Command> MakeLocalCommand();
std::unique_ptr<Command> MakeCoordinatorCommand();
std::unique_ptr<Command> MakeAgentCommand();
std::unique_ptr<Command> MakeWorkerCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeDevicesCommand();
std::unique_ptr<Command> MakeRunsCommand();
std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakePullCommand();
std::unique_ptr<Command> MakeGemmCommand();
std::unique_ptr<Command> MakeGenerateCommand();
std::unique_ptr<Command> MakeTokenizeCommand();
std::unique_ptr<Command> MakeBenchGemmCommand();
std::unique_ptr<Command> MakeBenchModelCommand();

}  // namespace reprofarm
