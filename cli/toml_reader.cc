#include "cli/toml_reader.h"

#define TOML_HEADER_ONLY 1
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "base/format.h"

namespace reprofarm {

struct TomlValue::Node {
  std::shared_ptr<const toml::table> document;
  const toml::node& value;
  std::string source;
  std::string key;

  TomlValue Child(const toml::node& child, std::string_view child_key) const {
    return TomlValue(std::make_shared<Node>(document, child, source, std::string(child_key)));
  }
};

TomlValue TomlValue::Parse(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw BadInput(source, ": is UTF-16; save it as UTF-8");
  }
  try {
    const auto document = std::make_shared<const toml::table>(toml::parse(text));
    return TomlValue(std::make_shared<Node>(document, *document, source, ""));
  } catch (const toml::parse_error& error) {
    throw BadInput(source, ':', error.source().begin.line, ':', error.source().begin.column,
                   ": is not valid TOML: ", error.description());
  }
}

bool TomlValue::IsString() const { return node_->value.is_string(); }
bool TomlValue::IsList() const { return node_->value.is_array(); }

bool TomlValue::Bool() const {
  Expect(node_->value.is_boolean(), "true or false");
  return node_->value.as_boolean()->get();
}

int64_t TomlValue::Integer(int64_t low, int64_t high) const {
  const toml::value<int64_t>* integer = node_->value.as_integer();
  Expect(integer != nullptr && integer->get() >= low && integer->get() <= high,
         Cat("an integer from ", low, " to ", high));
  return node_->value.value_or(int64_t{0});
}

std::string TomlValue::String() const {
  Expect(IsString(), "a string in quotes");
  return node_->value.as_string()->get();
}

std::vector<TomlValue> TomlValue::Items() const {
  if (!IsList()) return {*this};
  std::vector<TomlValue> items;
  for (const toml::node& item : *node_->value.as_array())
    items.push_back(node_->Child(item, node_->key));
  if (items.empty()) throw Bad('"', node_->key, "\" is an empty list");
  return items;
}

std::vector<std::pair<std::string, TomlValue>> TomlValue::Members() const {
  Expect(node_->value.is_table(), "a table");
  std::vector<std::pair<std::string, TomlValue>> members;
  for (const auto& [key, value] : *node_->value.as_table()) {
    members.emplace_back(key.str(), node_->Child(value, key.str()));
  }
  return members;
}

void TomlValue::CheckKeys(std::string_view table, const std::vector<std::string>& known) const {
  for (const auto& [key, value] : Members()) {
    if (std::ranges::find(known, key) == known.end()) {
      throw value.Bad("unknown key \"", key, "\" in ", table, Suggest(key, known));
    }
  }
}

TomlValue TomlValue::Get(std::string_view key) const {
  std::optional<TomlValue> member = Find(key);
  if (!member) throw Bad("this [[", node_->key, "]] needs the key \"", key, '"');
  return std::move(*member);
}

std::optional<TomlValue> TomlValue::Find(std::string_view key) const {
  Expect(node_->value.is_table(), "a table");
  const toml::node* member = node_->value.as_table()->get(key);
  return member == nullptr ? std::nullopt : std::optional(node_->Child(*member, key));
}

void TomlValue::Expect(bool condition, std::string_view expected) const {
  if (condition) return;
  std::ostringstream found;
  found << toml::node_view<const toml::node>(node_->value);
  throw Bad('"', node_->key, "\" must be ", expected, ", not ",
            node_->value.is_table() ? "a table" : Printable(found.str(), 60));
}

std::string TomlValue::Where() const {
  return node_->key.empty() ? node_->source
                            : Cat(node_->source, ':', node_->value.source().begin.line);
}

}  // namespace reprofarm
