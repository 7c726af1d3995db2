#include "report/table.h"

#include <algorithm>

#include "base/format/printable.h"
#include "base/text.h"

namespace reprofarm {
namespace {

size_t Characters(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], Characters(Printable(row[i])));
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell + std::string(widths[i] - Characters(cell) + 2, ' ');
    }
    table += Cat(line.substr(0, line.find_last_not_of(' ') + 1), '\n');
  }
  return table;
}

}  // namespace reprofarm
