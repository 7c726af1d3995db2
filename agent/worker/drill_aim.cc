#include "agent/worker/drill_aim.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

namespace reprofarm {
namespace {

// Returns the keys that the settings have, or nothing if one cannot be read.
std::set<std::string> ReadSettings(const std::string& text, DrillAim& aim) {
  const std::map<std::string, std::string*> words = {{"operation", &aim.operation},
                                                     {"unit", &aim.unit}};
  const std::map<std::string, int64_t*> numbers = {
      {"every", &aim.every},       {"bit", &aim.bit},       {"layer", &aim.layer},
      {"position", &aim.position}, {"column", &aim.column}, {"sm", &aim.sm},
      {"band", &aim.band},         {"offset", &aim.offset}};
  std::set<std::string> keys;
  std::istringstream settings(text);
  for (std::string setting; std::getline(settings, setting, ',');) {
    const std::string key = setting.substr(0, setting.find('='));
    const std::string value = setting.substr(std::min(key.size() + 1, setting.size()));
    keys.insert(key);
    if (words.contains(key) && !value.empty()) {
      *words.at(key) = value;
      continue;
    }
    if (!numbers.contains(key)) return {};
    const auto [end, status] =
        std::from_chars(value.data(), value.data() + value.size(), *numbers.at(key));
    if (status != std::errc() || *end != '\0' || *numbers.at(key) < 0) return {};
  }
  return keys;
}

}  // namespace

DrillAim DrillAim::Parse(const std::string& drill, const std::string& settings) {
  DrillAim aim;
  const std::set<std::string> keys = ReadSettings(settings, aim);
  const auto has_only = [&](const std::set<std::string>& allowed) {
    return !keys.empty() && std::ranges::includes(allowed, keys) &&
           (aim.every > 0 || !keys.contains("every"));
  };
  if (drill == "memory") {
    if (has_only({"bit", "every", "offset"}) && aim.bit < 64 && aim.offset % 8 == 0) return aim;
    throw BadInput("aim it like this, at a multiple of 8 bytes and a bit up to 63: ",
                   "memory:offset=4096,bit=5");
  }
  if (drill != "flip" && drill != "intermittent" && drill != "zero")
    throw BadInput("only flip, intermittent, zero and memory can be aimed");
  if (!aim.unit.empty()) UnitNamed(aim.unit);
  const bool is_sound =
      aim.operation.empty()
          ? has_only({"band", "every", "sm", "unit"}) && aim.band < kScreenBands &&
                aim.sm <= INT32_MAX
          : has_only({"bit", "column", "every", "layer", "operation", "position"}) && aim.bit < 32;
  if (is_sound) return aim;
  throw BadInput("aim a flip like this: flip:layer=1,operation=down,position=2,column=17,bit=20, ",
                 "or flip:sm=17,unit=tensor-bf16,band=3,every=100000");
}

}  // namespace reprofarm
