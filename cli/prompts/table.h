// Prompts in one column of a CSV or TSV file, as programs and spreadsheets write them.
#pragma once

#include <string>
#include <string_view>

#include "cli/prompts/entries.h"

namespace reprofarm {

// Returns true if the text starts with a row of column names, above rows of as many cells.
bool LooksLikeTable(std::string_view text);

// Adds each row's cell of the named column. The header tells which delimiter the file has;
// `usual_delimiter` is taken if it has one column.
void AddColumn(std::string_view text, const std::string& column, char usual_delimiter,
               Entries& entries);

}  // namespace reprofarm
