// A user's program, which an agent's own config lists.
#include "base/format/hex.h"
#include "base/json_reader.h"
#include "proto/cases/case.h"

namespace reprofarm {
namespace {

class CommandCases final : public CaseKind {
 public:
  std::string Identity(const v1::Case& spec) const override {
    return Cat("command=", spec.command().name(), "\nfingerprint=", spec.fingerprint_version(),
               "\nparameters=", spec.command().parameters());
  }

  std::string Name(const v1::Case& spec) const override {
    return Cat("command ", spec.command().name(),
               spec.command().parameters().empty() ? "" : " #" + Hex(CaseId(spec).substr(0, 3)));
  }

  double Cost(const v1::Case& /*spec*/, const v1::Variation& /*variation*/) const override {
    return 0;  // The cost is unknown, and the agent has chosen to offer the program.
  }

  void Check(const v1::Case& spec) const override {
    const v1::CommandCase& command = spec.command();
    constexpr int64_t kMaxParameterBytes = 64 << 10;
    CheckCommandName(command.name());
    CheckRange("the size of the parameters as JSON", std::ssize(command.parameters()), 0,
               kMaxParameterBytes);
    if (command.parameters().find('\0') != std::string::npos)
      throw BadInput("parameters hold a NUL");
    if (!command.parameters().empty())
      JsonValue::Parse(command.parameters(), "parameters").Members();
  }

  int64_t OutputRows(const v1::Case& /*spec*/, int64_t /*sequence*/) const override {
    return 0;  // Each of its outputs has a shape of its own.
  }

  bool IsUsersProgram() const override { return true; }
  bool GeneratesTokens() const override { return false; }
  bool HasTranscript(const v1::Case& /*spec*/) const override { return true; }
};

}  // namespace

const CaseKind& CommandKind() {
  static const CommandCases kKind;
  return kKind;
}

}  // namespace reprofarm
