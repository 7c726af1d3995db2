#include "base/error.h"
#include "cli/client/farm_command.h"
#include "cli/commands/commands.h"
#include "proto/enum_words.h"
#include "report/finding_text.h"
#include "report/table.h"

namespace reprofarm {
namespace {

std::string FormatTokens(const v1::TokenList& list) {
  std::vector<std::vector<std::string>> rows = {{"token", "role", "devices", "issued", "revoked"}};
  for (const v1::Token& token : list.tokens()) {
    rows.push_back({Cat(token.id()), Word(token.role()),
                    token.role() == v1::ROLE_AGENT ? Cat(token.devices()) : "-",
                    NoteText(token.issued()),
                    token.has_revoked() ? NoteText(token.revoked()) : "-"});
  }
  return FormatTable(rows);
}

std::string FormatToken(const v1::Token& token) {
  v1::TokenList list;
  *list.add_tokens() = token;
  return FormatTokens(list);
}

class IssueCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "token issue",
            .summary = "Write a credentials file with a token of its own",
            .example =
                "reprofarm token issue ci.credentials --role operator --reason 'nightly job' "
                "--credentials farm/operator.credentials",
            .group_summary = "Issue, list and revoke tokens"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Text("FILE", "FILE", "The credentials to write, which must not exist", file_).Required();
    flags
        .Add("--role", "ROLE", "agent, viewer or operator",
             [this](const std::string& word) { request_.set_role(FromWord<v1::Role>(word)); })
        .Required();
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    if (Exists(file_))
      throw BadInput(file_, ": exists, and its token would be lost; name a new file");
    CheckWritable(file_);
    const v1::IssuedToken issued = client.IssueToken(request_);
    Credentials credentials = client.credentials();
    credentials.token = issued.secret();
    credentials.Write(file_);
    return Print(issued.token(), FormatToken);
  }

 private:
  std::string file_;
  v1::TokenRequest request_;
};

class ListTokensCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "token list",
            .summary = "List the tokens, without their secrets",
            .example = "reprofarm token list --credentials farm/operator.credentials"};
  }

 protected:
  ExitCode Call(FarmClient& client) override { return Print(client.ListTokens(), FormatTokens); }
};

class RevokeCommand final : public FarmCommand {
 public:
  Help Describe() const override {
    return {.name = "token revoke",
            .summary = "Revoke a token, and cut off the devices that it enrolled",
            .example =
                "reprofarm token revoke 4 --reason leaked --credentials farm/operator.credentials"};
  }

 protected:
  void DeclareOwn(Flags& flags) override {
    flags.Integer("TOKEN", "Its number, as `token list` gives it", token_, 1, INT64_MAX).Required();
    flags.Switch("--keep-devices", "Let the devices that it has enrolled go on", keeps_devices_);
    DeclareNote(flags, *request_.mutable_note());
  }

  ExitCode Call(FarmClient& client) override {
    request_.set_token(token_);
    request_.set_keep_devices(keeps_devices_);
    return Print(client.RevokeToken(request_), FormatToken);
  }

 private:
  int64_t token_ = 0;
  bool keeps_devices_ = false;
  v1::TokenRequest request_;
};

}  // namespace

void AddTokenCommands(Commands& commands) {
  commands.push_back(std::make_unique<IssueCommand>());
  commands.push_back(std::make_unique<ListTokensCommand>());
  commands.push_back(std::make_unique<RevokeCommand>());
}

}  // namespace reprofarm
