#include "cli/prompts/table.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/spirit/home/x3.hpp>
#include <optional>

#include "base/format/encoding.h"
#include "base/format/printable.h"

namespace reprofarm {
namespace {

namespace x3 = boost::spirit::x3;

constexpr std::string_view kDelimiters = ",\t;|";
// A header is looked for in this many rows, and LooksLikeTable judges by as many.
constexpr int kLeadingRows = 20;
constexpr size_t kMaxColumns = 16'384;

struct Dialect {
  char delimiter = ',';
  bool is_padded = false;  // Spaces around a cell are no part of it, as in "id, prompt".
};

using Row = std::vector<std::string>;

// Takes one row as RFC 4180 defines it. Returns nothing if its quotes are wrong or it is too large.
std::optional<Row> TakeRow(TextCursor& cursor, const Dialect& dialect) {
  Row row;
  const auto add = [&](auto& context, std::string cell) {
    row.push_back(std::move(cell));
    x3::_pass(context) = row.size() <= kMaxColumns;
  };
  const auto add_quoted = [&](auto& context) {
    const std::string_view match(x3::_attr(context).begin(), x3::_attr(context).end());
    const std::string_view quoted = WithoutWhiteSpace(match);
    std::string cell(quoted.substr(1, quoted.size() - 2));
    boost::replace_all(cell, "\"\"", "\"");
    boost::replace_all(cell, "\r\n", "\n");
    std::ranges::replace(cell, '\r', '\n');
    add(context, std::move(cell));
  };
  const auto add_bare = [&](auto& context) {
    const std::string_view cell(x3::_attr(context).begin(), x3::_attr(context).end());
    add(context, std::string(dialect.is_padded ? WithoutWhiteSpace(cell) : cell));
  };
  const auto delimiter = x3::lit(dialect.delimiter);
  const auto row_end = x3::eol | x3::eoi;
  const auto padding = *(x3::eps(dialect.is_padded) >> ' ');
  const auto inside_quotes = *(x3::omit[~x3::char_('"')] | "\"\"");
  const auto quoted = padding >> '"' >> inside_quotes >> '"' >> padding >> &(delimiter | row_end);
  // Many writers of TSV quote nothing, so there a quote that encloses no whole cell is text.
  const auto bare = (x3::eps(dialect.delimiter == '\t') | !(padding >> '"')) >>
                    *(~x3::char_(dialect.delimiter) - x3::eol);
  const auto cell = x3::omit[x3::raw[quoted][add_quoted]] | x3::omit[x3::raw[bare][add_bare]];

  cursor.SkipByteOrderMark();
  const std::string_view text = cursor.rest().substr(0, kMaxEntryBytes + 1);
  const char* position = text.data();
  if (!x3::parse(position, text.data() + text.size(), (cell % delimiter) >> row_end)) return {};
  if (cursor.Take(position - text.data()).size() > kMaxEntryBytes) return {};
  return row;
}

bool IsBlankCell(const std::string& cell) { return WithoutWhiteSpace(cell).empty(); }

int64_t FilledCells(const Row& row) { return std::ranges::count_if(row, std::not_fn(IsBlankCell)); }

// Finds the cells of a row that hold this name. Letter case counts only if some cell has it right.
std::vector<size_t> ColumnsNamed(const Row& row, const std::string& name) {
  std::vector<size_t> exact;
  std::vector<size_t> alike;
  const std::string lower_name = LowerCase(name);
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string_view cell = WithoutWhiteSpace(row[i]);
    if (cell == name) exact.push_back(i);
    if (LowerCase(cell) == lower_name) alike.push_back(i);
  }
  return exact.empty() ? alike : exact;
}

struct Header {
  Dialect dialect;
  TextCursor below;
  int64_t line = 0;
  Row names;
  std::vector<size_t> columns;  // Those that have the wanted name.
};

// Returns the first row that has the wanted name or several cells. The rows above it are titles.
std::optional<Header> FirstFullRow(std::string_view text, const std::string& column,
                                   char delimiter) {
  TextCursor cursor(text);
  for (int i = 0; i < kLeadingRows; ++i) {
    const int64_t line = cursor.line();
    const std::string_view start = cursor.rest();
    const std::optional<Row> row = TakeRow(cursor, {.delimiter = delimiter, .is_padded = true});
    if (!row) break;
    const std::vector<size_t> columns = ColumnsNamed(*row, column);
    if (columns.empty() && FilledCells(*row) < 2) continue;
    const std::string_view typed = start.substr(0, start.size() - cursor.rest().size());
    const bool is_padded = typed.find(Cat(delimiter, ' ')) != std::string_view::npos;
    return Header{{delimiter, is_padded}, cursor, line, *row, columns};
  }
  return std::nullopt;
}

Header FindHeader(std::string_view text, const std::string& column, char usual_delimiter,
                  const Entries& entries) {
  std::vector<Header> headers;
  for (const char delimiter : Cat(usual_delimiter, kDelimiters)) {
    if (auto header = FirstFullRow(text, column, delimiter)) headers.push_back(std::move(*header));
  }
  // The best has the wanted name, comes first, and has the most cells.
  const auto best = std::ranges::min_element(headers, {}, [](const Header& header) {
    return std::tuple(header.columns.empty(), header.line, -std::ssize(header.names));
  });
  if (best != headers.end() && best->columns.size() == 1) return *best;
  const std::string shown = Printable(column, 200);
  if (best != headers.end() && !best->columns.empty()) {
    throw BadInput(entries.Place(best->line), ": has more than one column \"", shown, '"');
  }
  Row names = {std::string(TextCursor(WithoutWhiteSpace(text)).TakeLine())};
  if (best != headers.end()) names = best->names;
  for (std::string& name : names) name = Printable(name, 60);
  throw BadInput(entries.Place(best != headers.end() ? best->line : 1), ": has no column \"", shown,
                 "\"; its columns are ", ListSome(names, 10),
                 "; name one with prompt_field or --prompt-field");
}

bool IsColumnName(std::string_view cell) {
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == ' ' || c >= 0x80;
  };
  return std::ranges::count(cell, ' ') <= 2 && std::ranges::all_of(cell, is_in_name);
}

// Returns true if there are rows below the header, and the first `most` have as many cells.
bool HasEvenRows(const Header& header, int most) {
  TextCursor cursor = header.below;
  int rows = 0;
  for (int i = 0; i < kLeadingRows && rows < most; ++i) {
    const std::optional<Row> row = TakeRow(cursor, header.dialect);
    if (row && FilledCells(*row) == 0) continue;
    if (!row || row->size() != header.names.size()) return false;
    ++rows;
  }
  return rows > 0;
}

// A sentence has spaces after its commas, so a header like that counts only if it has "prompt".
bool IsTableWith(char delimiter, std::string_view text) {
  const std::optional<Header> header = FirstFullRow(text, "prompt", delimiter);
  if (!header) return false;
  const bool is_plain = header->line == 1 && !header->dialect.is_padded;
  const bool has_names =
      FilledCells(header->names) > 1 && std::ranges::all_of(header->names, IsColumnName);
  if (header->columns.empty()) return is_plain && has_names && HasEvenRows(*header, kLeadingRows);
  return is_plain || (has_names && HasEvenRows(*header, 1));
}

}  // namespace

bool LooksLikeTable(std::string_view text) {
  return std::ranges::any_of(kDelimiters, [&](char it) { return IsTableWith(it, text); });
}

void AddColumn(std::string_view text, const std::string& column, char usual_delimiter,
               Entries& entries) {
  const Header header = FindHeader(text, column, usual_delimiter, entries);
  const size_t index = header.columns.front();
  TextCursor cursor = header.below;
  while (!cursor.rest().empty() && !entries.IsFull()) {
    const int64_t line = cursor.line();
    std::optional<Row> row = TakeRow(cursor, header.dialect);
    if (!row) {
      throw BadInput(entries.Place(line), ": has a quote that does not end its cell, or is past ",
                     "the limit of ", kMaxEntryBytes, " bytes or ", kMaxColumns,
                     " cells in a row; inside quotes, a quote is written twice");
    }
    // Concatenated files repeat their header.
    if (FilledCells(*row) == 0 || (row->size() > 1 && *row == header.names)) continue;
    while (row->size() > header.names.size() && IsBlankCell(row->back())) row->pop_back();
    if (row->size() != header.names.size()) {
      throw BadInput(entries.Place(line), ": has ", Count(std::ssize(*row), "cell"),
                     ", but the header has ", header.names.size(), "; a cell that holds a line ",
                     "break or \"", Printable(Cat(header.dialect.delimiter)), "\" needs quotes");
    }
    if (IsBlankCell((*row)[index])) {
      throw BadInput(entries.Place(line), ": has no prompt in the column \"",
                     Printable(column, 200), '"');
    }
    entries.Add((*row)[index], line);
  }
}

}  // namespace reprofarm
