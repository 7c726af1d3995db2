#include "cli/suite/prompts_file.h"

#include <algorithm>

#include "base/format/encoding.h"
#include "base/format/printable.h"
#include "model/engine/generation.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxPromptsFileBytes = int64_t{256} << 20;
constexpr size_t kMaxLineBytes = size_t{8} << 20;
constexpr size_t kMaxTakenBytes = size_t{32} << 20;  // The total size of the lines that are used.
constexpr int64_t kMaxPrompts = 1'000'000;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string Extension(const Path& path) { return LowerCase(path.extension().string()); }

void RefuseOtherFormats(const Path& path, std::string_view text) {
  RefuseLfsPointer(text, path);
  RefuseUtf16(text, path.string());
  const std::string extension = Extension(path);
  if (extension == ".csv" || extension == ".tsv" || text.find('\0') != std::string_view::npos) {
    throw BadInput(path.string(),
                   ": is neither plain UTF-8 text nor JSON Lines; convert it to one of those");
  }
}

// Takes the first line off `text`.
std::string_view TakeLine(std::string_view& text) {
  std::string_view line(text.begin(),
                        std::ranges::find_if(text, [](char c) { return c == '\r' || c == '\n'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  // Concatenated files may have a byte order mark at the start of each.
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

void CheckLine(std::string_view line, const std::string& place) {
  if (line.size() > kMaxLineBytes) {
    throw BadInput(place, ": is longer than the limit of ", kMaxLineBytes, " bytes");
  }
  if (!IsUtf8(line)) throw BadInput(place, ": is not UTF-8; save the file as UTF-8");
}

std::variant<std::string, Tokens> ParseRecord(std::string_view line, const std::string& place,
                                              const std::string& field) {
  if (line[line.find_first_not_of(" \t")] != '{') {
    throw BadInput(place, ": is no JSON object; JSON Lines has one object on each line");
  }
  const JsonValue record = JsonValue::Parse(line, place);
  const std::optional<JsonValue> value = record.Find(field);
  if (!value) {
    std::vector<std::string> fields;
    for (const auto& [name, member] : record.Members()) fields.push_back(name);
    throw record.Bad("has no prompt in the field \"", field, "\"; its fields are ",
                     ListSome(fields, 10));
  }
  if (!value->IsList()) return value->String();
  Tokens tokens;
  for (const JsonValue& id : value->Items())
    tokens.push_back(static_cast<int32_t>(id.Integer(0, INT32_MAX)));
  return tokens;
}

template <typename Work>
auto Blame(const Prompt& prompt, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw BadInput(prompt.place, ": ", error.what());
  }
}

}  // namespace

std::vector<Prompt> ReadPrompts(const PromptsFile& file) {
  const std::string text = ReadFile(file.path, kMaxPromptsFileBytes);
  RefuseOtherFormats(file.path, text);
  const std::string extension = Extension(file.path);
  const bool is_json = !file.field.empty() || extension == ".jsonl" || extension == ".ndjson" ||
                       extension == ".json";
  std::vector<Prompt> prompts;
  std::string_view rest = text;
  size_t taken_bytes = 0;
  for (int64_t number = 1; !rest.empty() && (file.limit == 0 || std::ssize(prompts) < file.limit);
       ++number) {
    const std::string_view line = TakeLine(rest);
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    Prompt& prompt = prompts.emplace_back();
    prompt.place = Cat(file.path.string(), ':', number);
    taken_bytes += line.size();
    CheckLine(line, prompt.place);
    if (std::ssize(prompts) > kMaxPrompts || taken_bytes > kMaxTakenBytes) {
      throw BadInput(prompt.place, ": is past the limit of ", kMaxPrompts, " prompts or ",
                     kMaxTakenBytes, " bytes; take fewer with max_prompts or --max-prompts");
    }
    prompt.content = std::string(line);
  }
  if (prompts.empty()) throw BadInput(file.path.string(), ": has no prompts");
  if (!is_json) return prompts;
  for (Prompt& prompt : prompts) {
    prompt.content = ParseRecord(std::get<std::string>(prompt.content), prompt.place,
                                 file.field.empty() ? "prompt" : file.field);
  }
  return prompts;
}

Tokens TokensOf(const Prompt& prompt, const Tokenizer* tokenizer) {
  if (!prompt.IsText()) return std::get<Tokens>(prompt.content);
  return Blame(prompt, [&] { return tokenizer->Encode(std::get<std::string>(prompt.content)); });
}

Tokens EncodePrompt(const Prompt& prompt, const Tokenizer* tokenizer, const ModelConfig& config,
                    int64_t new_tokens) {
  Tokens tokens = TokensOf(prompt, tokenizer);
  Blame(prompt, [&] { CheckPrompt(config, tokens, new_tokens); });
  return tokens;
}

}  // namespace reprofarm
