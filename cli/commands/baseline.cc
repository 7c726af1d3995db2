#include <google/protobuf/util/time_util.h>

#include "base/error.h"
#include "base/format/printable.h"
#include "cli/client/baselines_file.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "report/finding_terminal.h"
#include "report/finding_text.h"

namespace reprofarm {
namespace {

using google::protobuf::util::TimeUtil;

std::string FormatApproval(const v1::Approval& approval) {
  std::string text = Cat("Approval ", approval.id(), ": ", Count(approval.cases_size(), "case"),
                         approval.run() == 0 ? " imported" : Cat(" of run ", approval.run()), ", ",
                         NoteText(approval.note()), '\n');
  if (!approval.left_out().empty()) {
    text += Cat("  Left out, as no digest had two witnesses: ",
                Printable(ListSome(approval.left_out())), '\n');
  }
  return approval.has_undone() ? Cat(text, "  Undone ", NoteText(approval.undone()), '\n') : text;
}

std::string FormatApprovals(const v1::ApprovalList& list) {
  std::string text;
  for (const v1::Approval& approval : list.approvals()) text += FormatApproval(approval);
  return text.empty() ? "No baselines yet; `reprofarm baseline approve` makes them.\n" : text;
}

// A date without a time means the end of that day, in UTC.
google::protobuf::Timestamp ParseUntil(const std::string& text) {
  constexpr size_t kDateLength = 10;
  const std::string full = text.size() == kDateLength ? text + "T23:59:59Z" : text;
  google::protobuf::Timestamp time;
  if (!TimeUtil::FromString(full, &time)) {
    throw BadInput('"', text,
                   "\" is not a date such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z");
  }
  return time;
}

class ApproveCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline approve",
            .summary = "Make a run's digests the baselines of later runs",
            .example =
                "reprofarm baseline approve 12 --reason 'driver 580' --credentials "
                "farm/operator.credentials",
            .group_summary = "Approve, undo, export or import baselines, or waive a finding"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("RUN", "The run's number", run_, 1, INT64_MAX).Required();
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    request_.set_run(run_);
    return Print(client.ApproveRun(request_), FormatApproval);
  }

 private:
  int64_t run_ = 0;
  v1::ApprovalRequest request_;
};

class UndoCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline undo",
            .summary = "Undo an approval, so that the one before holds again",
            .example =
                "reprofarm baseline undo 3 --reason 'wrong run' --credentials "
                "farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("APPROVAL", "As `baseline list` gives it", approval_, 1, INT64_MAX).Required();
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    request_.set_approval(approval_);
    return Print(client.UndoApproval(request_), FormatApproval);
  }

 private:
  int64_t approval_ = 0;
  v1::ApprovalRequest request_;
};

class ListBaselinesCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline list",
            .summary = "List the approvals, the newest first",
            .example = "reprofarm baseline list --credentials farm/viewer.credentials"};
  }

 protected:
  ExitCode Call(FarmClient& client) override {
    return Print(client.ListApprovals(), FormatApprovals);
  }
};

class ExportCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline export",
            .summary = "Write the baselines that hold, for another farm to import",
            .example =
                "reprofarm baseline export baselines.json --credentials farm/viewer.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Text("FILE", "FILE", "The JSON file to write", file_).Required();
  }

  ExitCode Call(FarmClient& client) override {
    const v1::BaselineList list = client.ExportBaselines();
    if (list.baselines().empty()) {
      throw BadInput("there is no baseline yet; `reprofarm baseline approve` makes them");
    }
    WriteBaselines(file_, list);
    return Print(list, [&](const auto&) {
      return Cat("Wrote ", Count(list.baselines_size(), "baseline"), " to ", Printable(file_),
                 ".\n");
    });
  }

 private:
  std::string file_;
};

class ImportCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline import",
            .summary = "Approve the baselines that another farm has exported",
            .example =
                "reprofarm baseline import baselines.json --reason 'from the first site' "
                "--credentials farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Text("FILE", "FILE", "As `baseline export` wrote it", file_).Required();
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    *request_.mutable_baselines() = ReadBaselines(file_).baselines();
    return Print(client.ImportBaselines(request_), FormatApproval);
  }

 private:
  std::string file_;
  v1::ImportBaselinesRequest request_;
};

class WaiveCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "baseline waive",
            .summary = "Keep a finding from failing runs until a date",
            .example =
                "reprofarm baseline waive 12-1 --until 2027-01-31 --reason 'RMA 4711' "
                "--credentials farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    DeclareFinding(flags, request_);
    flags
        .Add("--until", "DATE", "Its last day, in UTC; one that has passed ends the waiver",
             [this](const std::string& text) { *request_.mutable_until() = ParseUntil(text); })
        .Required();
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    return Print(client.WaiveFinding(request_), FormatFinding);
  }

 private:
  v1::FindingRequest request_;
};

}  // namespace

void AddBaselineCommands(Commands& commands) {
  commands.push_back(std::make_unique<ApproveCommand>());
  commands.push_back(std::make_unique<UndoCommand>());
  commands.push_back(std::make_unique<ListBaselinesCommand>());
  commands.push_back(std::make_unique<ExportCommand>());
  commands.push_back(std::make_unique<ImportCommand>());
  commands.push_back(std::make_unique<WaiveCommand>());
}

}  // namespace reprofarm
