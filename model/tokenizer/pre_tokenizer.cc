#include "model/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <utility>

#include "model/tokenizer/byte_level.h"
#include "model/tokenizer/components.h"
#include "model/tokenizer/pattern.h"

namespace reprofarm {
namespace {

using Stage = PreTokenizer::Stage;
using Word = PreTokenizer::Word;

// ByteLevel splits by this pattern when `use_regex` is set.
constexpr std::string_view kGpt2Regex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
// Digits splits by this pattern. The two ranges are the numerals that Unicode 17 added.
constexpr std::string_view kNumeralRegex = "[\\p{N}\U00011DE0-\U00011DE9\U00016FF4-\U00016FF6]";

// Says what a Split does with a match.
enum class Behavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };
enum class Prefix { kNever, kAtPromptStart, kAlways };

Behavior ReadBehavior(const JsonValue& json) {
  if (json.String() == "Isolated") return Behavior::kIsolated;
  if (json.String() == "Removed") return Behavior::kRemoved;
  if (json.String() == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (json.String() == "MergedWithNext") return Behavior::kMergedWithNext;
  if (json.String() == "Contiguous") return Behavior::kContiguous;
  throw UnsupportedName(json,
                        "Isolated, Removed, MergedWithPrevious, MergedWithNext and Contiguous");
}

// Returns true if two neighbouring stretches belong to one word.
bool Joins(Behavior behavior, bool left_matches, bool right_matches) {
  return (behavior == Behavior::kMergedWithPrevious && !left_matches && right_matches) ||
         (behavior == Behavior::kMergedWithNext && left_matches && !right_matches) ||
         (behavior == Behavior::kContiguous && left_matches == right_matches);
}

Stage CutStage(const TextPattern& pattern, Behavior behavior, bool is_inverted = false) {
  return [=](const Word& word, TextBudget& budget, std::vector<Word>& words) {
    const size_t first = words.size();
    bool left_matches = false;
    for (const auto [begin, end, is_match] : pattern.Cut(word.text, budget)) {
      const bool matches = is_match != is_inverted;
      if (words.size() > first && Joins(behavior, left_matches, matches)) {
        words.back().text.append(word.text, begin, end - begin);
      } else if (!matches || behavior != Behavior::kRemoved) {
        words.push_back({word.text.substr(begin, end - begin), word.starts_prompt && begin == 0});
      }
      left_matches = matches;
    }
    const auto is_empty = [](const Word& part) { return part.text.empty(); };
    words.erase(
        std::remove_if(words.begin() + static_cast<ptrdiff_t>(first), words.end(), is_empty),
        words.end());
  };
}

// A word that already starts with the prefix gets no second one.
Stage PrefixStage(const std::string& prefix, Prefix when, const JsonPlace& place) {
  return [=](Word word, TextBudget& budget, std::vector<Word>& words) {
    const bool is_due =
        when == Prefix::kAlways || (when == Prefix::kAtPromptStart && word.starts_prompt);
    if (is_due && !word.text.starts_with(prefix)) {
      budget.Rewrite(0, prefix.size(), place);
      word.text.insert(0, prefix);
    }
    words.push_back(std::move(word));
  };
}

void ReadByteLevel(const JsonValue& json, std::vector<Stage>& stages) {
  const JsonPlace place(json);
  if (json.Get("add_prefix_space").Bool()) {
    stages.push_back(PrefixStage(" ", Prefix::kAlways, place));
  }
  if (json.BoolOr("use_regex", true)) {
    stages.push_back(CutStage(TextPattern::Regex(kGpt2Regex, json), Behavior::kIsolated));
  }
  stages.emplace_back([place](const Word& word, TextBudget& budget, std::vector<Word>& words) {
    words.push_back({SpellBytes(word.text), word.starts_prompt});
    budget.Rewrite(word.text.size(), words.back().text.size(), place);
  });
}

// The library finds the start of the prompt through offsets into the original text, which are not
// kept here. So "first" is read only where no earlier stage has rewritten the text.
Prefix ReadPrependScheme(const JsonValue& json, bool is_rewritten) {
  const std::optional<JsonValue> scheme = json.Find("prepend_scheme");
  if (scheme && scheme->String() == "never") return Prefix::kNever;
  if (!json.BoolOr("add_prefix_space", true)) {
    throw json.Bad("add_prefix_space is false, so prepend_scheme must be \"never\"");
  }
  if (!scheme || scheme->String() == "always") return Prefix::kAlways;
  if (scheme->String() != "first") throw UnsupportedName(*scheme, "always, first and never");
  if (is_rewritten) {
    throw scheme->Bad("\"first\" is not supported after a normalizer, ByteLevel or Metaspace");
  }
  return Prefix::kAtPromptStart;
}

void ReadMetaspace(const JsonValue& json, bool is_rewritten, std::vector<Stage>& stages) {
  const std::string mark = ReadOneCharacter(json.Get("replacement"));
  const TextPattern space = TextPattern::Literal(" ", json);
  stages.emplace_back([=](const Word& word, TextBudget& budget, std::vector<Word>& words) {
    words.push_back({space.Replace(word.text, mark, budget), word.starts_prompt});
  });
  stages.push_back(PrefixStage(mark, ReadPrependScheme(json, is_rewritten), JsonPlace(json)));
  if (json.BoolOr("split", true)) {
    stages.push_back(CutStage(TextPattern::Literal(mark, json), Behavior::kMergedWithNext));
  }
}

Stage ReadDigits(const JsonValue& json) {
  const bool is_individual = json.Get("individual_digits").Bool();
  return CutStage(TextPattern::Regex(kNumeralRegex, json),
                  is_individual ? Behavior::kIsolated : Behavior::kContiguous);
}

Stage ReadSplit(const JsonValue& json) {
  const TextPattern pattern = TextPattern::Read(json.Get("pattern"));
  const Behavior behavior = ReadBehavior(json.Get("behavior"));
  return CutStage(pattern, behavior, json.Get("invert").Bool());
}

}  // namespace

PreTokenizer::PreTokenizer(const JsonValue& tokenizer, const Normalizer& normalizer) {
  bool is_rewritten = !normalizer.empty();
  for (const JsonValue& json : ReadStages(tokenizer, "pre_tokenizer", "pretokenizers")) {
    const JsonValue type = json.Get("type");
    if (type.String() == "ByteLevel") {
      ReadByteLevel(json, stages_);
      is_rewritten = true;
    } else if (type.String() == "Metaspace") {
      ReadMetaspace(json, is_rewritten, stages_);
      is_rewritten = true;
    } else if (type.String() == "Digits") {
      stages_.push_back(ReadDigits(json));
    } else if (type.String() == "Split") {
      stages_.push_back(ReadSplit(json));
    } else {
      throw UnsupportedName(type, "ByteLevel, Digits, Metaspace and Split");
    }
  }
}

std::vector<Word> PreTokenizer::Split(Word whole, TextBudget& budget) const {
  std::vector<Word> words;
  words.push_back(std::move(whole));
  for (const Stage& stage : stages_) {
    for (Word& word : std::exchange(words, {})) stage(std::move(word), budget, words);
  }
  return words;
}

}  // namespace reprofarm
