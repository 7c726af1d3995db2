// Numbers, durations and sizes as people read and write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace reprofarm {

using Duration = std::chrono::milliseconds;

std::string Fixed(double value, int decimals);
// With at most so many digits: "0.217", "1.19e-07".
std::string Significant(double value, int digits);

// "850 µs", "12.3 ms", "4.10 s".
std::string FormatMicroseconds(double microseconds);

// "250ms", "30s", "1.5h", "1h30m", "3d". Throws ErrorKind::kBadInput for anything else.
Duration ParseDuration(std::string_view text);
// Formats a duration so that ParseDuration can read it: "1h30m", "250ms".
std::string FormatDuration(Duration duration);

// "12GB", "1.5 GiB", "4096". Throws ErrorKind::kBadInput for anything else.
int64_t ParseBytes(std::string_view text);

}  // namespace reprofarm
