#include "cli/config/agent_config.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "base/format/quantities.h"
#include "cli/config/toml_reader.h"
#include "cli/suite/suite_cases.h"
#include "proto/limits.h"
#include "proto/worker.pb.h"

namespace reprofarm {
namespace {

using namespace std::chrono_literals;

// The programs reach the worker as one argument, which Linux limits to 128 KiB.
constexpr size_t kMaxProgramsBytes = 120 << 10;
constexpr Duration kDefaultTimeout = 10min;
constexpr int64_t kDefaultMaxOutput = int64_t{1} << 30;
constexpr int64_t kLargestMaxOutput = int64_t{1} << 40;

internal::Program ReadProgram(const std::string& name, const TomlValue& table, const Path& folder) {
  table.CheckKeys(Cat("[commands.", name, ']'), {"argv", "inputs", "timeout", "max_output"});
  internal::Program program;
  program.set_working_folder(folder.string());
  const TomlValue argv = table.Get("argv");
  if (!argv.IsList()) throw argv.Bad(R"("argv" must be a list, such as ["python3", "probe.py"])");
  for (const TomlValue& argument : argv.Items()) program.add_argv(ReadPath(argument));
  if (const auto inputs = table.Find("inputs"); inputs && inputs->Json() != "[]") {
    for (const TomlValue& input : inputs->Items()) {
      program.add_inputs((folder / ReadPath(input)).string());
    }
  }
  program.set_timeout_ms(kDefaultTimeout.count());
  if (const auto timeout = table.Find("timeout")) {
    const std::string text = timeout->String();
    program.set_timeout_ms(timeout->Blame([&] { return ParseDuration(text); }).count());
    if (program.timeout_ms() <= 0 || program.timeout_ms() > kMaxSoakMilliseconds) {
      throw timeout->Bad(R"("timeout" must be more than zero and at most 30d)");
    }
  }
  program.set_max_output_bytes(kDefaultMaxOutput);
  if (const auto most = table.Find("max_output")) {
    const std::string text = most->String();
    program.set_max_output_bytes(most->Blame([&] { return ParseBytes(text); }));
    if (program.max_output_bytes() > kLargestMaxOutput) {
      throw most->Bad(R"("max_output" must be at most 1 TiB)");
    }
  }
  return program;
}

}  // namespace

std::string ReadAgentConfig(const Path& path) {
  const TomlValue root = TomlValue::Parse(ReadFile(path, kMaxConfigFileBytes), path.string());
  root.CheckKeys("an agent's config", {"commands"});
  internal::Programs programs;
  if (const auto commands = root.Find("commands")) {
    for (const auto& member : commands->Members()) {
      const std::string& name = member.first;
      member.second.Blame([&] { CheckCommandName(name); });
      (*programs.mutable_by_name())[name] =
          ReadProgram(name, member.second, std::filesystem::absolute(path).parent_path());
    }
  }
  std::string text;
  google::protobuf::TextFormat::PrintToString(programs, &text);
  if (text.size() > kMaxProgramsBytes) {
    throw root.Bad("the commands take more than ", kMaxProgramsBytes >> 10, " KiB");
  }
  return text;
}

}  // namespace reprofarm
