// The base class of commands that make a call or two to a coordinator and print the answer.
#pragma once

#include <iostream>
#include <string>

#include "cli/client/farm_client.h"
#include "report/json.h"

namespace reprofarm {

class FarmCommand : public Command {
 public:
  void Declare(Flags& flags) final {
    DeclareOwn(flags);
    connection_.Declare(flags);
    flags.Json(json_);
  }

  ExitCode Run() final {
    FarmClient client(connection_.Read());
    return Call(client);
  }

 protected:
  virtual void DeclareOwn(Flags& /*flags*/) {}
  virtual ExitCode Call(FarmClient& client) = 0;

  template <typename Message, typename Format>
  ExitCode Print(const Message& message, Format format) const {
    std::cout << (json_ ? JsonText(message) : format(message));
    return ExitCode::kPass;
  }

 private:
  ConnectionFlags connection_;
  bool json_ = false;
};

// Declares --reason and --by, which fill in `note`.
void DeclareNote(Flags& flags, v1::Note& note);

// Declares the argument FINDING.
void DeclareFinding(Flags& flags, v1::FindingRequest& request);

ExitCode ExitCodeOf(v1::Verdict verdict);

}  // namespace reprofarm
