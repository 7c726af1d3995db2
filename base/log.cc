#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/format/printable.h"

namespace reprofarm {
namespace {

spdlog::level::level_enum LevelOf(Severity severity) {
  return severity == Severity::kInfo ? spdlog::level::info : spdlog::level::warn;
}

spdlog::logger MakeLogger(std::string_view name) {
  return {std::string(name), std::make_shared<spdlog::sinks::stderr_sink_mt>()};
}

spdlog::logger& Logger() {
  static spdlog::logger logger = MakeLogger("reprofarm");
  return logger;
}

}  // namespace

void SetUpLog(std::string_view name, Severity least) {
  Logger() = MakeLogger(Printable(name));
  Logger().set_level(LevelOf(least));
}

void WriteLog(Severity severity, std::string_view line) {
  Logger().log(LevelOf(severity), spdlog::string_view_t(Printable(line)));
}

}  // namespace reprofarm
