// Facts about the machine that the CPU back ends run on.
#pragma once

#include <cstdint>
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

// What can be allocated without swapping, by the kernel's estimate.
int64_t AvailableMemoryBytes();

}  // namespace reprofarm
