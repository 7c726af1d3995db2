#include "kernels/reference/host.h"

#include <sched.h>

#include <fstream>
#include <limits>
#include <optional>

namespace reprofarm {
namespace {

// The value on the first "key: value" line of a file under /proc.
std::optional<std::string> ProcValue(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const size_t start = line.find_first_not_of(": \t", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return std::nullopt;
}

}  // namespace

std::string ProcessorName() {
  return ProcValue("/proc/cpuinfo", "model name").value_or(std::string(kHostInstructionSet));
}

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int64_t AvailableMemoryBytes() {
  const std::optional<std::string> kibibytes = ProcValue("/proc/meminfo", "MemAvailable");
  return kibibytes ? std::stoll(*kibibytes) * 1024 : std::numeric_limits<int64_t>::max();
}

}  // namespace reprofarm
