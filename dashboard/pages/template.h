// Fills the Mustache files in dashboard/templates.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace reprofarm {

// To a template, null and an empty string are false. A list or a number "x" comes with "has_x",
// which is false if it is empty or zero.
using Values = nlohmann::ordered_json;

struct Frame {
  std::string title;
  std::string section;       // The menu entry that the page belongs to.
  int refresh_seconds = 30;  // 0 for never.
  // If set, the page holds its own style sheet, and has no links to the farm.
  bool is_standalone = false;
};

std::string FillPage(std::string_view name, const Frame& frame, Values values);

}  // namespace reprofarm
