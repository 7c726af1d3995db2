#include "cli/prompts/json_records.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/format/printable.h"

namespace reprofarm {
namespace {

// Takes the JSON value at the cursor. This finds only its end, so that the records of a large file
// are parsed one at a time, and those after the last that is needed are not parsed at all.
std::string_view TakeValue(TextCursor& cursor) {
  const std::string_view text = cursor.rest();
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    if (next == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (next == '\\') ++i;
    } else if (next == '{' || next == '[') {
      ++depth;
    } else if (next == '}' || next == ']') {
      if (--depth <= 0) return cursor.Take(depth == 0 ? i + 1 : i);
    } else if (next == ',' && depth == 0) {
      return cursor.Take(i);
    }
  }
  return cursor.Take(text.size());
}

// Takes the next character that is no white space, if it is `wanted`.
bool TakeMark(TextCursor& cursor, char wanted) {
  cursor.SkipWhiteSpace();
  return cursor.rest().starts_with(wanted) && !cursor.Take(1).empty();
}

void AddValue(TextCursor& cursor, Entries& entries) {
  cursor.SkipWhiteSpace();
  const int64_t line = cursor.line();
  const std::string_view value = TakeValue(cursor);
  if (value.empty()) {
    throw BadInput(entries.Place(line), ": is not valid JSON: a record is missing here");
  }
  entries.Add(value, line);
}

// The cursor is after the list's opening bracket.
void AddListItems(TextCursor& cursor, Entries& entries) {
  if (TakeMark(cursor, ']')) return;
  do {
    AddValue(cursor, entries);
    if (entries.IsFull()) return;
  } while (TakeMark(cursor, ','));
  if (!TakeMark(cursor, ']')) {
    throw BadInput(entries.Place(cursor.line()),
                   R"(: is not valid JSON: the list needs a "," or a "]" here)");
  }
  cursor.SkipWhiteSpace();
  if (!cursor.rest().empty()) {
    throw BadInput(entries.Place(cursor.line()),
                   ": follows the end of the list; a file has one list, or an object on each line");
  }
}

// A value in a record, and the keys and indices that lead to it.
struct Field {
  JsonValue value;
  std::vector<std::string> steps;  // Each is JSON.
};

void Descend(Field& field, const std::string& step, std::string_view name) {
  const JsonValue parent = field.value;
  const auto missing = [&](const std::string& cause) {
    return parent.Bad("has no prompt in the field \"", Printable(name, 200), "\"; ", cause);
  };
  if (parent.IsList()) {
    const std::vector<JsonValue> items = parent.Items();
    size_t index = 0;
    const char* last = step.data() + step.size();
    const auto [end, failure] = std::from_chars(step.data(), last, index);
    if (failure != std::errc() || end != last || index >= items.size()) {
      throw missing(Cat("it is a list of ", Count(std::ssize(items), "item"), ", numbered from 0"));
    }
    field.value = items[index];
    field.steps.push_back(Cat(index));
    return;
  }
  if (parent.IsNull(step)) throw missing(Cat('"', Printable(step, 200), "\" is null"));
  const std::optional<JsonValue> member = parent.Find(step);
  if (!member) {
    std::vector<std::string> keys;
    for (const auto& [key, value] : parent.Members()) keys.push_back(Printable(key, 60));
    throw missing(Cat("its fields are ", keys.empty() ? "none" : ListSome(keys, 10),
                      "; name one with prompt_field or --prompt-field"));
  }
  field.value = *member;
  field.steps.push_back(nlohmann::json(step).dump());
}

// Splits "body.turns.0", or "body.turns[0]", into its three steps.
std::vector<std::string> SplitFieldName(std::string_view name) {
  std::vector<std::string> steps(1);
  for (const char character : name) {
    if (character == '.' || character == '[') {
      steps.emplace_back();
    } else if (character != ']') {
      steps.back() += character;
    }
  }
  return steps;
}

std::string DefaultField(const JsonValue& record) {
  for (const char* name : {"prompt", "messages", "conversations"}) {
    if (record.Find(name)) return name;
  }
  return record.IsNull("messages") ? "messages" : "prompt";
}

// An item of a list that is a text or a list is its own prompt.
Field FindPrompt(const JsonValue& record, const std::string& named) {
  Field field{.value = record};
  if (named.empty() && !record.IsObject()) return field;
  const std::string name = named.empty() ? DefaultField(record) : named;
  const bool is_key = record.IsObject() && (record.Find(name) || record.IsNull(name));
  for (const std::string& step : is_key ? std::vector{name} : SplitFieldName(name)) {
    Descend(field, step, name);
  }
  if (named.empty() && name != "prompt" && (!field.value.IsList() || field.value.Items().empty())) {
    throw field.value.Bad("must be a list of one or more messages");
  }
  return field;
}

}  // namespace

bool LooksLikeJson(std::string_view text) {
  TextCursor cursor(text);
  // Records below a comment or a Markdown fence are to be refused, and not taken for text.
  while (TakeMark(cursor, '#') || TakeMark(cursor, '/') || TakeMark(cursor, '`')) cursor.TakeLine();
  if (TakeMark(cursor, '{')) return TakeMark(cursor, '"');
  if (!TakeMark(cursor, '[')) return false;
  if (TakeMark(cursor, '{')) return true;
  return WithoutWhiteSpace(text).ends_with(']') && (TakeMark(cursor, '"') || TakeMark(cursor, '['));
}

void AddRecords(std::string_view text, Entries& entries) {
  TextCursor cursor(text);
  if (TakeMark(cursor, '[')) {
    AddListItems(cursor, entries);
    return;
  }
  // Reading by lines, where the file allows it, blames a broken record on its own line.
  const bool has_lines = WithoutWhiteSpace(TextCursor(cursor).TakeLine()).ends_with('}');
  while (!entries.IsFull()) {
    cursor.SkipWhiteSpace();
    if (cursor.rest().empty()) return;
    const int64_t line = cursor.line();
    if (!cursor.rest().starts_with('{')) {
      throw BadInput(entries.Place(line),
                     ": is no JSON object; JSON Lines has one object on each line");
    }
    entries.Add(has_lines ? cursor.TakeLine() : TakeValue(cursor), line);
  }
}

void ExtractPrompt(const PromptsFile& file, Prompt& record) {
  const std::string json = std::move(std::get<std::string>(record.content));
  const auto [value, steps] = FindPrompt(JsonValue::Parse(json, record.place), file.field);
  Chat chat{.record = json, .path = Cat('[', Join(steps, ","), ']')};
  if (!value.IsList()) {
    record.content = value.String();
    if (file.is_chat) record.content = std::move(chat);
    return;
  }
  const std::vector<JsonValue> items = value.Items();
  if (!items.empty() && items.front().IsObject()) {
    record.content = std::move(chat);
    return;
  }
  if (!items.empty() && items.front().IsString()) {
    throw value.Bad("is a list of texts; name one of them, as in \"",
                    Printable(file.field.empty() ? "prompt" : file.field, 200), ".0\"");
  }
  Tokens tokens;
  for (const JsonValue& id : items)
    tokens.push_back(static_cast<int32_t>(id.Integer(0, INT32_MAX)));
  record.content = std::move(tokens);
}

}  // namespace reprofarm
