// Facts about the machine that the CPU back ends run on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace reprofarm {

#if defined(__x86_64__)
inline constexpr std::string_view kHostInstructionSet = "x86_64";
#elif defined(__aarch64__)
inline constexpr std::string_view kHostInstructionSet = "aarch64";
#else
#error "reprofarm builds for x86-64 and AArch64"
#endif

std::string ProcessorName();

// The cores that this process may run on.
int UsableCores();

// The memory, in bytes, of the machine or of the tightest control group around this process.
struct HostMemory {
  int64_t total;
  int64_t available;  // Without swapping, by the kernel's estimate.
};

// Reads /proc and /sys under `root`, which tests can replace.
HostMemory ReadHostMemory(const std::filesystem::path& root = "/");

}  // namespace reprofarm
