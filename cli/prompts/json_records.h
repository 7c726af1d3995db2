// Prompts in JSON: one record on each line, indented records one after another, or a list of them.
#pragma once

#include <string_view>

#include "cli/prompts/entries.h"

namespace reprofarm {

// Returns true if the text starts as JSON records do, and as plain text hardly ever does.
bool LooksLikeJson(std::string_view text);

// Adds the JSON of each record.
void AddRecords(std::string_view text, Entries& entries);

// Replaces the JSON of a record by the text, the token ids or the chat in it.
void ExtractPrompt(const PromptsFile& file, Prompt& record);

}  // namespace reprofarm
