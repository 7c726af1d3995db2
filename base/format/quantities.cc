#include "base/format/quantities.h"

#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

#include "base/error.h"

namespace reprofarm {

std::string Fixed(double value, int decimals) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

std::string Significant(double value, int digits) {
  std::ostringstream out;
  out << std::setprecision(digits) << value;
  return out.str();
}

std::string FormatMicroseconds(double microseconds) {
  if (microseconds < 1e3) return Fixed(microseconds, 1) + " µs";
  if (microseconds < 1e6) return Fixed(microseconds / 1e3, 1) + " ms";
  return Fixed(microseconds / 1e6, 2) + " s";
}

Duration ParseDuration(std::string_view text) {
  static const std::map<std::string_view, double> kMilliseconds = {
      {"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
  constexpr double kLongest = 3650 * 86400e3;
  double total = 0;
  std::string_view rest = text;
  do {
    double number = 0;
    const auto [end, status] =
        std::from_chars(rest.begin(), rest.end(), number, std::chars_format::fixed);
    rest = {end, rest.end()};
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789"));
    if (status != std::errc() || !std::isfinite(number) || number < 0 ||
        !kMilliseconds.contains(unit)) {
      throw BadInput('"', text,
                     "\" is not a duration; write a number and a unit: 30s, 10m, 2h, 3d");
    }
    total += number * kMilliseconds.at(unit);
    rest.remove_prefix(unit.size());
  } while (!rest.empty());
  if (total > kLongest) throw BadInput('"', text, "\" is longer than ten years");
  return Duration(static_cast<int64_t>(total));
}

std::string FormatDuration(Duration duration) {
  std::string text;
  int64_t rest = duration.count();
  for (const auto& [unit, milliseconds] :
       {std::pair("d", 86'400'000), {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}) {
    if (rest >= milliseconds) text += Cat(rest / milliseconds, unit);
    rest %= milliseconds;
  }
  return text.empty() ? "0s" : text;
}

int64_t ParseBytes(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 10> kUnits = {{{"", 1},
                                                                           {"B", 1},
                                                                           {"kB", 1e3},
                                                                           {"MB", 1e6},
                                                                           {"GB", 1e9},
                                                                           {"TB", 1e12},
                                                                           {"KiB", 0x1p10},
                                                                           {"MiB", 0x1p20},
                                                                           {"GiB", 0x1p30},
                                                                           {"TiB", 0x1p40}}};
  double number = 0;
  std::string_view unit(std::from_chars(text.data(), text.data() + text.size(), number).ptr,
                        text.data() + text.size());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  for (const auto& [name, bytes] : kUnits) {
    if (unit == name && number * bytes >= 1 && number * bytes <= 0x1p60)
      return static_cast<int64_t>(number * bytes);
  }
  throw BadInput('"', text, "\" is not a size such as 500MB, 12GB or 12GiB");
}

}  // namespace reprofarm
