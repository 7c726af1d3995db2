#include "kernels/cpu/host.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>

namespace reprofarm {
namespace {

using Path = std::filesystem::path;

// The rest of the first line that starts with `key`, in a file under /proc or /sys.
std::optional<std::string> ProcValue(const Path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const size_t start = line.find_first_not_of(": \t", key.size());
    if (start != std::string::npos) return line.substr(start);
  }
  return std::nullopt;
}

// Returns nothing if the value is missing or no number, like the "max" of an unlimited group.
std::optional<int64_t> ProcNumber(const Path& path, std::string_view key = {}) {
  const std::string text = ProcValue(path, key).value_or("");
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

// The names of the memory files in one version of control groups.
struct GroupFiles {
  std::string_view marker;  // Before the group's path in /proc/self/cgroup.
  std::string_view mount;
  std::string_view limit;
  std::string_view usage;
  std::string_view cache_key;  // The key in memory.stat of the usage that can be reclaimed.
};

constexpr GroupFiles kVersion1 = {":memory:/", "sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                  "memory.usage_in_bytes", "total_inactive_file "};
constexpr GroupFiles kVersion2 = {"0::/", "sys/fs/cgroup", "memory.max", "memory.current",
                                  "inactive_file "};

// Lowers `memory` to the limits of this process's control group and of all its ancestors.
void ApplyGroupLimits(const Path& root, const GroupFiles& files, HostMemory& memory) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t start = line.find(files.marker);
    if (start == std::string::npos) continue;
    for (Path group = line.substr(start + files.marker.size());; group = group.parent_path()) {
      const Path folder = root / files.mount / group;
      if (const std::optional<int64_t> limit = ProcNumber(folder / files.limit)) {
        const int64_t held = ProcNumber(folder / files.usage).value_or(0) -
                             ProcNumber(folder / "memory.stat", files.cache_key).value_or(0);
        memory.total = std::min(memory.total, *limit);
        memory.available =
            std::min(memory.available, *limit - std::clamp<int64_t>(held, 0, *limit));
      }
      if (!group.has_relative_path()) break;
    }
  }
}

}  // namespace

std::string ProcessorName() {
  return ProcValue("/proc/cpuinfo", "model name").value_or(std::string(kHostInstructionSet));
}

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

HostMemory ReadHostMemory(const Path& root) {
  const auto bytes = [&](std::string_view key) {
    const std::optional<int64_t> kibibytes = ProcNumber(root / "proc/meminfo", key);
    return kibibytes ? *kibibytes * 1024 : std::numeric_limits<int64_t>::max();
  };
  HostMemory memory{.total = bytes("MemTotal"), .available = bytes("MemAvailable")};
  for (const GroupFiles& files : {kVersion1, kVersion2}) ApplyGroupLimits(root, files, memory);
  return memory;
}

}  // namespace reprofarm
