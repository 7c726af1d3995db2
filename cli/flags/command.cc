#include "cli/flags/command.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format/quantities.h"
#include "base/format/suggest.h"
#include "base/net/address.h"
#include "base/version.h"
#include "kernels/cuda/runtime/cuda_backend.h"

namespace reprofarm {
namespace {

// Finds or makes "gemm" or "bench gemm" below the root.
CLI::App& AddCommand(CLI::App& root, const Command::Help& help) {
  CLI::App* parent = &root;
  const size_t space = help.name.find(' ');
  const std::string example = Cat("Example:\n  ", help.example);
  if (space != std::string::npos) {
    const std::string group = help.name.substr(0, space);
    const std::vector<CLI::App*> made =
        root.get_subcommands([&](const CLI::App* command) { return command->get_name() == group; });
    parent = made.empty() ? root.add_subcommand(group, help.group_summary)->footer(example)
                          : made.front();
  }
  CLI::App& app = *parent->add_subcommand(help.name.substr(space + 1), help.summary);
  if (help.summary.empty()) app.group("");
  return *app.footer(example);
}

// The innermost command that was named.
const CLI::App& Chosen(const CLI::App& app) {
  return app.get_subcommands().empty() ? app : Chosen(*app.get_subcommands().front());
}

std::string FullName(const CLI::App& app) {
  return app.get_parent() == nullptr ? app.get_name()
                                     : Cat(FullName(*app.get_parent()), ' ', app.get_name());
}

bool IsListed(const CLI::App* command) { return !command->get_group().empty(); }

// All that --help shows, for a command and those below it. The man pages and the shells'
// completions are made from this.
nlohmann::json HelpAsJson(const CLI::App& app) {
  nlohmann::json flags = nlohmann::json::array();
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    flags.push_back({{"name", option->get_name()},
                     {"placeholder", option->get_expected_min() > 0 ? option->get_type_name() : ""},
                     {"help", option->get_description()},
                     {"default", option->get_expected_min() > 0 ? option->get_default_str() : ""},
                     {"required", option->get_required()}});
  }
  nlohmann::json commands = nlohmann::json::array();
  for (const CLI::App* command : app.get_subcommands(IsListed))
    commands.push_back(HelpAsJson(*command));
  return {{"name", FullName(app)},
          {"summary", app.get_description()},
          {"footer", app.get_footer()},
          {"flags", flags},
          {"commands", commands}};
}

// Reports a misspelt word, which helps more than reporting the required flag that it leaves
// missing.
void RefuseUnknownWords(const CLI::App& root) {
  const CLI::App& app = Chosen(root);
  const std::vector<std::string> unknown = root.remaining(/*recurse=*/true);
  if (unknown.empty()) return;
  const bool is_flag = unknown.front().starts_with('-');
  std::vector<std::string> choices;
  if (is_flag) {
    for (const CLI::Option* option : app.get_options()) {
      if (option->nonpositional() && !option->get_group().empty())
        choices.push_back(option->get_name());
    }
  } else {
    for (const CLI::App* command : app.get_subcommands(IsListed))
      choices.push_back(command->get_name());
  }
  const std::string word = unknown.front().substr(0, unknown.front().find('='));
  if (choices.empty())
    throw BadInput("unexpected argument \"", word, "\"; see `", FullName(app), " --help`");
  throw BadInput("unknown ", is_flag ? "flag" : "command", " \"", word, '"',
                 Suggest(word, choices));
}

}  // namespace

Flags::Flag Flags::Flag::Required() const { return Flag(option_->required()); }

Flags::Flag Flags::Flag::Repeatable() const {
  if (option_->get_positional()) option_->allow_extra_args();
  return Flag(option_->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
}

Flags::Flag Flags::Flag::Default(const std::string& text) const {
  return Flag(option_->default_str(text));
}

Flags::Flag Flags::Add(const std::string& name, const std::string& placeholder,
                       const std::string& help, Reader read) {
  CLI::Option* option = app_.add_option(name, [](const CLI::results_t&) { return true; }, help);
  readers_[option->type_name(placeholder)] = std::move(read);
  return Flag(option);
}

Flags::Flag Flags::Text(const std::string& name, const std::string& placeholder,
                        const std::string& help, std::string& value) {
  return Add(name, placeholder, help,
             [&value](const std::string& text) {
               if (text.empty()) throw BadInput("the value is empty");
               value = text;
             })
      .Default(value);
}

Flags::Flag Flags::Texts(const std::string& name, const std::string& placeholder,
                         const std::string& help, std::vector<std::string>& values) {
  return Add(name, placeholder, help,
             [&values](const std::string& text) {
               if (text.empty()) throw BadInput("the value is empty");
               values.push_back(text);
             })
      .Repeatable();
}

Flags::Flag Flags::Integer(const std::string& name, const std::string& help, int64_t& value,
                           int64_t low, int64_t high) {
  return Add(name, "N", help,
             [&value, low, high](const std::string& text) {
               value = ParseInteger(text, low, high);
             })
      .Default(value >= low ? Cat(value) : "");
}

Flags::Flag Flags::Time(const std::string& name, const std::string& help,
                        std::optional<Duration>& value) {
  return Add(name, "DURATION", help, [&value](const std::string& text) {
    value = ParseDuration(text);
    if (value == Duration(0)) throw BadInput("must be more than zero");
  });
}

Flags::Flag Flags::HostAndPort(const std::string& name, const std::string& help,
                               std::optional<Address>& value) {
  return Add(name, "HOST:PORT", help,
             [&value](const std::string& text) { value = Address::Parse(text); });
}

void Flags::Switch(const std::string& name, const std::string& help, bool& value) {
  app_.add_flag(name, value, help);
}

void Flags::Read() const {
  std::map<const CLI::Option*, size_t> read_so_far;
  for (const CLI::Option* option : app_.parse_order()) {
    if (!readers_.contains(option)) continue;
    try {
      readers_.at(option)(option->results().at(read_so_far[option]++));
    } catch (const Error& error) {
      throw BadInput(option->get_name(), ": ", error.what());
    }
  }
}

std::vector<std::string> Flags::GivenExcept(const std::vector<std::string>& left_out) const {
  std::vector<std::string> arguments;
  for (const CLI::Option* option : app_.get_options()) {
    if (std::ranges::find(left_out, option->get_name()) != left_out.end()) continue;
    for (const std::string& value : option->results())
      arguments.push_back(Cat(option->get_name(), '=', value));
  }
  return arguments;
}

int64_t ParseInteger(std::string_view text, int64_t low, int64_t high) {
  const std::string digits = CLI::detail::trim_copy(std::string(text));
  int64_t value = 0;
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (status != std::errc() || *end != '\0' || value < low || value > high) {
    throw BadInput('"', text, "\" is not an integer from ", low, " to ", high);
  }
  return value;
}

std::vector<int64_t> ParseIntegers(std::string_view comma_separated, int64_t low, int64_t high) {
  std::vector<int64_t> values;
  for (size_t start = 0; start <= comma_separated.size();) {
    const size_t end = std::min(comma_separated.find(',', start), comma_separated.size());
    values.push_back(ParseInteger(comma_separated.substr(start, end - start), low, high));
    start = end + 1;
  }
  return values;
}

ExitCode Dispatch(std::span<const std::unique_ptr<Command>> commands, std::span<char*> arguments) {
  CLI::App root("Checks that every GPU and CPU of a fleet computes the same bits.", "reprofarm");
  root.set_version_flag("--version", Cat("reprofarm ", BuildVersion(), '\n', CompilerVersion(),
                                         '\n', DescribeCudaBuild()));
  const auto print_json = [&root] {
    std::cout << HelpAsJson(root).dump(2) << '\n';
    throw CLI::Success();
  };
  root.add_flag_callback("--help-json", print_json)->group("");
  root.footer(
      "Example:\n  reprofarm local\n\nExit codes: 0 pass, 1 fail, 2 wrong usage or input, 3 "
      "incomplete.");
  root.get_formatter()->column_width(34);
  root.require_subcommand(0, 1);
  std::map<const CLI::App*, std::pair<Command*, Flags>> declared;
  for (const std::unique_ptr<Command>& command : commands) {
    CLI::App& app = AddCommand(root, command->Describe());
    command->Declare(declared.try_emplace(&app, command.get(), Flags(app)).first->second.second);
  }

  try {
    root.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::Success& help_or_version) {
    root.exit(help_or_version);
    return ExitCode::kPass;
  } catch (const CLI::ParseError& error) {
    RefuseUnknownWords(root);
    throw BadInput(error.what(), "; see `", FullName(Chosen(root)), " --help`");
  }
  const auto chosen = declared.find(&Chosen(root));
  if (chosen == declared.end()) {
    std::cerr << root.help();
    return ExitCode::kBadInput;
  }
  const auto& [command, flags] = chosen->second;
  flags.Read();
  return command->Run();
}

}  // namespace reprofarm
