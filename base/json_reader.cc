#include "base/json_reader.h"

#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/format/encoding.h"
#include "base/format/printable.h"

namespace reprofarm {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMaxFileBytes = int64_t{64} << 20;
// A tokenizer of 260,000 tokens and twice as many merges has 1.8 million values.
constexpr int64_t kMaxValues = 3'000'000;
constexpr size_t kMaxKeys = 1'000'000;  // This applies to each object.
constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxPlaceBytes = 120;

// Checks the syntax, the limits and the uniqueness of keys before a document takes any memory.
class Screen final : public Json::json_sax_t {
 public:
  explicit Screen(std::string_view source) : source_(source) {}

  bool null() override { return Count(); }
  bool boolean(bool /*value*/) override { return Count(); }
  bool number_integer(int64_t /*value*/) override { return Count(); }
  bool number_unsigned(uint64_t /*value*/) override { return Count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Count(); }
  bool string(std::string& /*value*/) override { return Count(); }
  bool binary(binary_t& /*value*/) override { return Count(); }
  bool start_object(size_t /*size*/) override { return Enter(); }
  bool start_array(size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(std::string& name) override {
    if (keys_.back().size() == kMaxKeys) {
      throw BadInput(source_, ": an object has more than the limit of ", kMaxKeys, " keys");
    }
    if (keys_.back().insert(name).second) return true;
    throw BadInput(source_, ": the key \"", Printable(name, 200), "\" appears twice");
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view what = error.what();  // "[json.exception...] parse error at line 1, ..."
    throw BadInput(source_,
                   ": is not valid JSON:", Printable(what.substr(what.find(']') + 1), 300));
  }

 private:
  // The root value is not counted.
  bool Count() {
    if (keys_.empty() || ++values_ <= kMaxValues) return true;
    throw BadInput(source_, ": has more than the limit of ", kMaxValues, " values");
  }
  bool Enter() {
    Count();
    if (keys_.size() == kMaxDepth) throw BadInput(source_, ": nests deeper than ", kMaxDepth);
    keys_.emplace_back();
    return true;
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view source_;
  int64_t values_ = 0;
  std::vector<std::unordered_set<std::string>> keys_;
};

// Python writes NaN and Infinity, which JSON lacks. This rewrites them as transformers 5 does, and
// returns "" if there are none. It stops where Screen is sure to refuse the text.
std::string TagNonFinite(std::string_view text) {
  std::string tagged;
  size_t done = 0;
  int64_t count = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && count <= kMaxValues; ++i) {
    if (text[i] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (text[i] == '\\') ++i;
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (i < done || !text.substr(i).starts_with(word)) continue;
      tagged += Cat(text.substr(done, i - done), R"({"__float__":")", word, "\"}");
      done = i + word.size();
      ++count;
    }
  }
  if (count > 0) tagged += text.substr(done);
  return tagged;
}

// Shortens a long place, such as "a.b[0].c", because each value below it keeps a copy.
std::string Abridge(std::string place) {
  if (place.size() <= kMaxPlaceBytes) return place;
  const auto character_at = [&](size_t i) {
    while (i > 0 && (place[i] & 0xC0) == 0x80) --i;
    return i;
  };
  const std::string_view whole = place;
  return Cat(whole.substr(0, character_at(kMaxPlaceBytes / 3)), "...",
             whole.substr(character_at(whole.size() - (kMaxPlaceBytes / 2))));
}

}  // namespace

struct JsonValue::Document {
  std::string source;
  Json root;
};

JsonValue::JsonValue(std::shared_ptr<const Document> document, const Json& value, std::string place)
    : document_(std::move(document)), value_(&value), place_(Abridge(std::move(place))) {}

JsonValue JsonValue::Parse(std::string_view text, std::string source) {
  RefuseUtf16(text, source);
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw BadInput(source, ": is not valid JSON: byte ", nul, " is NUL");
  }
  const std::string tagged = TagNonFinite(text);
  if (!tagged.empty()) text = tagged;
  Screen screen(source);
  Json::sax_parse(text, &screen);
  const auto document = std::make_shared<const Document>(std::move(source), Json::parse(text));
  return {document, document->root, ""};
}

JsonValue JsonValue::Read(const Path& path) {
  const std::string text = ReadFile(path, kMaxFileBytes);
  RefuseLfsPointer(text, path);
  return Parse(text, path.string());
}

bool JsonValue::IsString() const { return value_->is_string(); }
bool JsonValue::IsList() const { return value_->is_array(); }
bool JsonValue::IsObject() const { return value_->is_object(); }

bool JsonValue::Bool() const {
  Expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

int64_t JsonValue::Integer(int64_t low, int64_t high) const {
  const bool fits = value_->is_number_unsigned() ? std::in_range<int64_t>(value_->get<uint64_t>())
                                                 : value_->is_number_integer();
  if (!fits || value_->get<int64_t>() < low || value_->get<int64_t>() > high) {
    Expect(false, Cat("an integer from ", low, " to ", high));
  }
  return value_->get<int64_t>();
}

double JsonValue::Number(double low, double high) const {
  Expect(value_->is_number() && value_->get<double>() >= low && value_->get<double>() <= high,
         Cat("a number from ", Json(low).dump(), " to ", Json(high).dump()));
  return value_->get<double>();
}

const std::string& JsonValue::String() const {
  Expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::vector<JsonValue> JsonValue::Items() const {
  Expect(value_->is_array(), "a list");
  std::vector<JsonValue> items;
  items.reserve(value_->size());
  for (const Json& item : *value_) {
    items.push_back({document_, item, Cat(place_, '[', items.size(), ']')});
  }
  return items;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::Members() const {
  Expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonValue>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->items()) members.emplace_back(key, Member(value, key));
  return members;
}

JsonValue JsonValue::Get(std::string_view key) const {
  std::optional<JsonValue> member = Find(key);
  if (!member) throw Bad("the key \"", key, "\" is missing");
  return std::move(*member);
}

std::optional<JsonValue> JsonValue::Find(std::string_view key) const {
  Expect(value_->is_object(), "an object");
  const auto member = value_->find(key);
  if (member == value_->end() || member->is_null()) return std::nullopt;
  return Member(*member, key);
}

bool JsonValue::IsNull(std::string_view key) const { return !Find(key) && value_->contains(key); }

bool JsonValue::BoolOr(std::string_view key, bool fallback) const {
  const std::optional<JsonValue> member = Find(key);
  return member ? member->Bool() : fallback;
}

JsonValue JsonValue::Member(const Json& value, std::string_view key) const {
  return {document_, value, place_.empty() ? std::string(key) : Cat(place_, '.', key)};
}

void JsonValue::Expect(bool condition, std::string_view expected) const {
  if (!condition) throw Bad("must be ", expected, ", not ", Printable(value_->dump(), 60));
}

std::string JsonValue::Where() const {
  return place_.empty() ? document_->source : Cat(document_->source, ": ", place_);
}

void RefuseLfsPointer(std::string_view start, const Path& path) {
  if (start.starts_with("version https://git-lfs")) {
    throw BadInput(path.string(), ": is a Git LFS pointer, not the file; run `git lfs pull`");
  }
}

}  // namespace reprofarm
