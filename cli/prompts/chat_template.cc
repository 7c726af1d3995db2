#include "cli/prompts/chat_template.h"

#include <optional>

#include "base/format/encoding.h"
#include "base/format/printable.h"
#include "cli/prompts/entries.h"
#include "model/checkpoint/weight_files.h"
#include "model/config/model_json.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxTemplateBytes = int64_t{1} << 20;

std::optional<JsonValue> ReadIfPresent(const Path& path) {
  return Exists(path) ? std::optional(ReadModelJson(path)) : std::nullopt;
}

std::string CheckedSource(std::string_view source, const Path& path) {
  if (std::ssize(source) > kMaxTemplateBytes) {
    throw BadInput(path.string(), ": has a chat template of more than the limit of ",
                   kMaxTemplateBytes, " bytes");
  }
  RefuseLfsPointer(source, path);
  RefuseUtf16(source, path.string());
  if (!IsUtf8(source)) throw BadInput(path.string(), ": is not UTF-8; save the file as UTF-8");
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  return std::string(source);
}

void AddJinjaFile(const Path& path, const std::string& name, ChatTemplate& chat) {
  if (!Exists(path)) return;
  const InputFile file(path);
  chat.sources[name] =
      CheckedSource(file.Read(0, std::min(file.size(), kMaxTemplateBytes + 1)), path);
  chat.file = path;
}

// The key holds one template, a list of named ones, or an object of them.
void AddJsonKey(const Path& path, const std::optional<JsonValue>& json, ChatTemplate& chat) {
  const std::optional<JsonValue> value = json ? json->Find("chat_template") : std::nullopt;
  if (!value) return;
  chat.file = path;
  const auto add = [&](const std::string& name, const JsonValue& source) {
    if (name != "default" && name != "tool_use") return;
    chat.sources[name] = CheckedSource(source.String(), path);
  };
  if (value->IsList()) {
    for (const JsonValue& item : value->Items())
      add(item.Get("name").String(), item.Get("template"));
  } else if (value->IsObject()) {
    for (const auto& [name, source] : value->Members()) add(name, source);
  } else {
    add("default", *value);
  }
}

// A token is a string, or an object whose "content" is that string.
void AddSpecialTokens(const JsonValue& json, ChatTemplate& chat) {
  const auto add = [&](const std::string& name, const JsonValue& token) {
    if (token.IsString()) chat.special_tokens[name] = token.String();
    if (token.IsObject()) chat.special_tokens[name] = token.Get("content").String();
  };
  for (const auto& [name, value] : json.Members()) {
    if (name.ends_with("_token")) add(name, value);
  }
  for (const char* group : {"extra_special_tokens", "model_specific_special_tokens"}) {
    const std::optional<JsonValue> tokens = json.Find(group);
    if (!tokens || !tokens->IsObject()) continue;
    for (const auto& [name, value] : tokens->Members()) add(name, value);
  }
}

}  // namespace

ChatTemplate ReadChatTemplate(const Path& folder) {
  ChatTemplate chat;
  if (folder.empty()) return chat;
  const Path config_path = folder / "tokenizer_config.json";
  const std::optional<JsonValue> config = ReadIfPresent(config_path);
  AddJinjaFile(folder / kToolTemplateFile, "tool_use", chat);
  AddJinjaFile(folder / "chat_template.jinja", "default", chat);
  if (chat.sources.empty()) AddJsonKey(config_path, config, chat);
  if (chat.sources.empty()) {
    const Path path = folder / "chat_template.json";
    AddJsonKey(path, ReadIfPresent(path), chat);
  }
  if (config) AddSpecialTokens(*config, chat);
  // transformers reads this older file only where the config does not list the added tokens.
  if (!config || !config->Find("added_tokens_decoder")) {
    if (const auto map = ReadIfPresent(folder / "special_tokens_map.json")) {
      AddSpecialTokens(*map, chat);
    }
  }
  return chat;
}

bool HasChatTemplate(const Path& folder) {
  try {
    return !ReadChatTemplate(folder).sources.empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace reprofarm
