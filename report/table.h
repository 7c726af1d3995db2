// Lays out tables for the terminal.
#pragma once

#include <string>
#include <vector>

namespace reprofarm {

// Aligned columns, with the first row as the heading. Control characters are escaped.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace reprofarm
