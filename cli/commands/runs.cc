#include "base/text.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "report/json.h"
#include "report/report_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

std::string FormatRuns(const v1::RunList& list) {
  if (list.runs().empty()) return "No runs yet; submit one with `reprofarm run`.\n";
  std::vector<std::vector<std::string>> rows = {{"run", "suite", "verdict", "tasks", "submitted"}};
  for (const v1::Run& run : list.runs()) {
    rows.push_back({Cat(run.id()), run.suite(), StatusWord(run.state(), run.verdict()),
                    Cat(run.tasks_done(), '/', run.tasks()), TimeText(run.submitted())});
  }
  return FormatTable(rows);
}

class RunsCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "runs",
            .summary = "List the newest runs",
            .example = "reprofarm runs --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("--limit", "How many", limit_, 1, 10'000);
  }

  ExitCode Call(FarmClient& client) override { return Print(client.ListRuns(limit_), FormatRuns); }

 private:
  int64_t limit_ = 50;
};

}  // namespace

std::unique_ptr<Command> MakeRunsCommand() { return std::make_unique<RunsCommand>(); }

}  // namespace reprofarm
