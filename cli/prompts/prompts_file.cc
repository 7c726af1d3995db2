#include "cli/prompts/prompts_file.h"

#include "base/format/encoding.h"
#include "base/format/printable.h"
#include "cli/prompts/file_text.h"
#include "cli/prompts/json_records.h"
#include "cli/prompts/table.h"

namespace reprofarm {
namespace {

enum class Format { kText, kJson, kCsv, kTsv };

// Returns true for a pipe, and for a name such as /dev/stdin, which its user did not choose.
bool IsStream(const Path& path) {
  return path == "/dev/stdin" || path.parent_path() == "/dev/fd" ||
         path.parent_path() == "/proc/self/fd" || !std::filesystem::is_regular_file(path);
}

Format FormatOf(const PromptsFile& file, const FileText& contents) {
  Path name = LowerCase(file.path.filename().string());
  if (name.extension() == ".gz") name = name.stem();
  const Path extension = name.extension();
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return Format::kJson;
  if (extension == ".csv") return Format::kCsv;
  if (extension == ".tsv") return Format::kTsv;
  if (!file.field.empty()) return LooksLikeJson(contents.text) ? Format::kJson : Format::kCsv;
  if (extension == ".txt" || !(contents.was_compressed || IsStream(file.path)))
    return Format::kText;
  if (LooksLikeJson(contents.text)) return Format::kJson;
  return LooksLikeTable(contents.text) ? Format::kCsv : Format::kText;
}

}  // namespace

std::vector<Prompt> ReadPrompts(const PromptsFile& file) {
  if (!IsUtf8(file.field)) throw BadInput("the field \"", Printable(file.field), "\" is not UTF-8");
  const FileText contents = ReadFileText(file.path);
  const Format format = FormatOf(file, contents);
  Entries entries(file);
  if (format == Format::kText || WithoutWhiteSpace(contents.text).empty()) {
    AddLines(contents.text, entries);
  } else if (format == Format::kJson) {
    AddRecords(contents.text, entries);
  } else {
    AddColumn(contents.text, file.field.empty() ? "prompt" : file.field,
              format == Format::kTsv ? '\t' : ',', entries);
  }
  std::vector<Prompt> prompts = std::move(entries).Finish();
  for (Prompt& prompt : prompts) {
    if (format == Format::kJson) ExtractPrompt(file, prompt);
    if (file.is_chat) MakeChat(prompt);
  }
  return prompts;
}

}  // namespace reprofarm
