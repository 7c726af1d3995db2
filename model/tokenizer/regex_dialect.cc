#include "model/tokenizer/regex_dialect.h"

#include <array>
#include <charconv>
#include <optional>
#include <set>

#include "base/format/printable.h"
#include "model/tokenizer/unicode.h"

namespace reprofarm {
namespace {

constexpr auto kCategories = std::to_array<std::string_view>(
    {"L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "Nd", "Nl", "No", "P", "S"});
// Where case is ignored, Oniguruma also matches these with one character, such as ß or a ligature.
constexpr auto kLigatures = std::to_array<std::string_view>({"ss", "st", "ff", "fi", "fl"});
constexpr std::string_view kPunctuation = R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";

// In a form that has no special meaning, inside brackets or outside.
std::string Spell(int32_t code) {
  std::array<char, 8> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
  return Cat("\\x{", std::string_view(digits.data(), end), '}');
}

std::string Spell(const std::vector<CodeRange>& ranges) {
  std::string members;
  for (const auto [first, last] : ranges) {
    members += first == last ? Spell(first) : Cat(Spell(first), '-', Spell(last));
  }
  return members;
}

std::string SpellCategory(std::string_view category) {
  return Cat("\\p{", category, '}', Spell(RecentRanges(category)));
}

// Each Read method consumes one construct and returns its translation. PCRE2 is left to find
// unbalanced parentheses and reversed ranges.
class Translator {
 public:
  Translator(std::string_view regex, const JsonPlace& place) : rest_(regex), place_(place) {}

  std::string ReadAll() {
    std::string out;
    while (!rest_.empty()) out += ReadElement();
    return out;
  }

 private:
  std::string ReadElement() {
    if (Take("|")) return "|";
    if (Take("(?i:")) return ReadCaselessWords();
    for (const char* opening : {"(?:", "(?=", "(?!"}) {
      if (Take(opening)) return opening;
    }
    if (rest_.starts_with("(?")) throw Unsupported("this kind of group");
    if (Take("(")) return "(?:";
    if (Take(")")) return ReadGroupEnd();
    const std::string atom = ReadAtom();
    return atom + ReadRepeat();
  }

  std::string ReadGroupEnd() {
    if (NextIsOneOf("*+{")) throw Unsupported("a repeated group");
    return Take("?") ? ")?" : ")";
  }

  std::string ReadCaselessWords() {
    std::string words;
    for (; !Take(")"); rest_.remove_prefix(1)) {
      const auto next = static_cast<char>(rest_.empty() ? 0 : rest_.front() | 0x20);
      if (next >= 'a' && next <= 'z') {
        words += next;
      } else if (NextIsOneOf("'|")) {
        words += rest_.front();
      } else {
        throw Unsupported("anything but ASCII letters, ' and | in (?i:)");
      }
    }
    for (const std::string_view letters : kLigatures) {
      if (words.find(letters) != std::string::npos) throw Unsupported(Cat(letters, " in (?i:)"));
    }
    return Cat("(?i:", words, ReadGroupEnd());
  }

  std::string ReadAtom() {
    if (Take("[")) return ReadBrackets();
    if (Take("\\S")) return Cat("[^", Spell(WhiteSpaceRanges()), ']');
    if (Take("\\P{")) return Cat("[^", ReadCategory(), ']');
    if (const std::optional<std::string> members = ReadNamedSet()) return Cat('[', *members, ']');
    if (NextIsOneOf(".^$?*+{")) throw Unsupported("this operator");
    return Spell(ReadCharacter());
  }

  std::string ReadRepeat() {
    if (NextIsOneOf("?*+")) {
      std::string repeat(1, rest_.front());
      rest_.remove_prefix(1);
      if (Take("?")) return repeat + '?';
      return Take("+") ? repeat + '+' : repeat;
    }
    if (!Take("{")) return "";
    std::string counts = ReadCount();
    if (Take(",")) counts += rest_.starts_with('}') ? "," : "," + ReadCount();
    if (!Take("}")) throw Unsupported("this repeat count");
    return Cat('{', counts, '}');
  }

  std::string ReadCount() {
    unsigned count = 0;
    const auto [end, status] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), count);
    if (status != std::errc() || count > kMaxRepeatCount) {
      throw Unsupported(Cat("a repeat count that is not from 0 to ", kMaxRepeatCount));
    }
    rest_.remove_prefix(end - rest_.data());
    return Cat(count);
  }

  std::string ReadBrackets() {
    const bool is_negated = Take("^");
    if (rest_.starts_with(']')) throw Unsupported("] at the start of a class");
    std::set<std::string> members;
    while (!Take("]")) {
      if (!members.empty() && StartsRange()) throw Unsupported("- after a set or a range");
      const std::optional<std::string> set = ReadNamedSet();
      members.insert(set ? *set : ReadRange());
    }
    return Cat(is_negated ? "[^" : "[", Join(members, ""), ']');
  }

  std::string ReadRange() {
    const auto read_end = [this] {
      if (rest_.starts_with('[') || rest_.starts_with("&&")) throw Unsupported("a nested class");
      return ReadCharacter();
    };
    const int32_t first = read_end();
    if (!StartsRange()) return Spell(first);
    rest_.remove_prefix(1);
    return Spell({{first, read_end()}});
  }

  // The members of \s, \d or \p{...}, without brackets.
  std::optional<std::string> ReadNamedSet() {
    if (Take("\\s")) return Spell(WhiteSpaceRanges());
    if (Take("\\d")) return SpellCategory("Nd");
    if (Take("\\p{")) return ReadCategory();
    return std::nullopt;
  }

  std::string ReadCategory() {
    for (const std::string_view category : kCategories) {
      if (Take(Cat(category, '}'))) return SpellCategory(category);
    }
    throw Unsupported(Cat("a property other than ", Join(kCategories, ", ")));
  }

  int32_t ReadCharacter() {
    if (rest_.empty()) throw place_.Bad("the pattern ends inside a class");
    if (Take("\\n")) return '\n';
    if (Take("\\r")) return '\r';
    if (Take("\\t")) return '\t';
    if (rest_.starts_with('\\')) {
      if (rest_.find_first_of(kPunctuation, 1) != 1) throw Unsupported("this escape");
      rest_.remove_prefix(1);
    }
    const std::string_view character = FrontCharacter(rest_);
    rest_.remove_prefix(character.size());
    return CodeOf(character);
  }

  bool StartsRange() const { return rest_.starts_with('-') && !rest_.starts_with("-]"); }

  bool NextIsOneOf(std::string_view characters) const {
    return !rest_.empty() && characters.find(rest_.front()) != std::string_view::npos;
  }

  bool Take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  Error Unsupported(std::string_view construct) const {
    return place_.Bad("at \"", Printable(rest_, 16), "\": ", construct, " is not supported");
  }

  std::string_view rest_;
  const JsonPlace& place_;
};

}  // namespace

std::string TranslateRegex(std::string_view regex, const JsonPlace& place) {
  return Translator(regex, place).ReadAll();
}

}  // namespace reprofarm
