// A command of the binary, and the flags that it declares. Only command.cc sees the parser library.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/format/quantities.h"
#include "base/net/address.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's own name.
class App;
class Option;
}  // namespace CLI

namespace reprofarm {

enum class ExitCode { kPass = 0, kFail = 1, kBadInput = 2, kIncomplete = 3 };

// Declares a command's flags. A name without dashes is a positional argument. The help shows a
// variable's value at the time of the declaration as the default.
class Flags {
 public:
  // A Reader is called with each value, in command-line order. Its errors get the flag's name.
  using Reader = std::function<void(const std::string&)>;

  class Flag {
   public:
    explicit Flag(CLI::Option* option) : option_(option) {}
    Flag Required() const;
    Flag Repeatable() const;
    Flag Default(const std::string& text) const;

   private:
    CLI::Option* option_;
  };

  explicit Flags(CLI::App& app) : app_(app) {}

  // `placeholder` stands for the value in the help: "FILE".
  Flag Add(const std::string& name, const std::string& placeholder, const std::string& help,
           Reader read);
  Flag Text(const std::string& name, const std::string& placeholder, const std::string& help,
            std::string& value);
  Flag Texts(const std::string& name, const std::string& placeholder, const std::string& help,
             std::vector<std::string>& values);
  Flag Integer(const std::string& name, const std::string& help, int64_t& value, int64_t low,
               int64_t high);
  Flag Time(const std::string& name, const std::string& help, std::optional<Duration>& value);
  Flag HostAndPort(const std::string& name, const std::string& help, std::optional<Address>& value);
  void Switch(const std::string& name, const std::string& help, bool& value);
  void Json(bool& value) { Switch("--json", "Print the result as JSON", value); }

  // Hands the parsed values to their readers.
  void Read() const;
  // The flags that were given, as arguments for another process.
  std::vector<std::string> GivenExcept(const std::vector<std::string>& left_out) const;

 private:
  CLI::App& app_;
  std::map<const CLI::Option*, Reader> readers_;
};

// These throw ErrorKind::kBadInput.
int64_t ParseInteger(std::string_view text, int64_t low, int64_t high);
std::vector<int64_t> ParseIntegers(std::string_view comma_separated, int64_t low, int64_t high);

class Command {
 public:
  struct Help {
    std::string name;     // "gemm", or "bench gemm".
    std::string summary;  // Empty for a command that users never run.
    std::string example;
    std::string group_summary;  // The summary of "bench", set by the group's first command.
  };

  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Help Describe() const = 0;
  virtual void Declare(Flags& flags) = 0;
  virtual ExitCode Run() = 0;
};

// Runs the command that `arguments` name, or prints the help or the version that they ask for.
ExitCode Dispatch(std::span<const std::unique_ptr<Command>> commands, std::span<char*> arguments);

}  // namespace reprofarm
