#include "model/tokenizer/pattern.h"

#include <array>
#include <new>
#include <optional>

#include "base/format/printable.h"
#include "model/tokenizer/regex_encoding.h"
#include "model/tokenizer/unicode.h"
#include "model/tokenizer/unicode_tables.h"

namespace reprofarm {
namespace {

using Stretch = TextPattern::Stretch;

// The limits that a match starts with at each position. A retry is one step of backtracking. The
// stack holds an entry for each repetition that can be undone, and its limit must not be below the
// 160 entries that Oniguruma starts with.
constexpr uint32_t kFirstRetryLimit = 32;
constexpr uint32_t kFirstStackLimit = 160;
constexpr uint32_t kLastStackLimit = kFirstStackLimit << 17;  // About 700 MB.

const OnigUChar* OnigBytes(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::string OnigMessage(int status, OnigErrorInfo details = {}) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
  return {text.data(), text.data() + onig_error_code_to_str(text.data(), status, &details)};
}

// This is the syntax that the library uses, without callouts and whole-pattern options such as
// (?L). Those depend on the version of Oniguruma, or on where a search starts.
OnigSyntaxType* PatternSyntax() {
  static OnigSyntaxType syntax = [] {
    OnigSyntaxType copy = *ONIG_SYNTAX_ONIGURUMA;
    copy.op2 &= ~(ONIG_SYN_OP2_QMARK_BRACE_CALLOUT_CONTENTS | ONIG_SYN_OP2_ASTERISK_CALLOUT_NAME);
    copy.behavior &= ~ONIG_SYN_WHOLE_OPTIONS;
    return copy;
  }();
  return &syntax;
}

// \G and \K depend on where a search starts. \X, \y and \Y use Unicode tables that cannot be
// extended. The limits on matching do not count the work of references to groups.
void RefuseUnsupportedEscapes(std::string_view regex, const JsonPlace& place) {
  for (size_t i = regex.find('\\'); i < regex.size(); i = regex.find('\\', i + 2)) {
    const std::string_view escape = regex.substr(i, 2);
    if (escape.find_first_of("GKXyYgk123456789") != std::string_view::npos) {
      throw place.Bad("the escape ", escape, " is not supported");
    }
  }
}

// `match_at` returns the end of the match that starts at a position, if there is one. As in the
// library, an empty match counts unless it is at the end of the previous match.
template <typename MatchAt>
std::vector<Stretch> CutAtMatches(std::string_view text, const MatchAt& match_at) {
  std::vector<Stretch> stretches;
  size_t done = 0;
  for (size_t begin = 0; begin <= text.size();) {
    const std::optional<size_t> end = match_at(begin);
    if (end && (*end > done || stretches.empty())) {
      if (begin > done) stretches.push_back({done, begin, false});
      stretches.push_back({begin, *end, true});
      done = *end;
    }
    if (begin == text.size()) break;
    begin = done > begin ? done : begin + FrontCharacter(text.substr(begin)).size();
  }
  if (done < text.size()) stretches.push_back({done, text.size(), false});
  return stretches;
}

}  // namespace

class TextPattern::Program {
 public:
  Program(std::string_view regex, const JsonPlace& place) {
    RefuseUnsupportedEscapes(regex, place);
    OnigRegex compiled = nullptr;
    OnigErrorInfo details{};
    const int status = onig_new(&compiled, OnigBytes(regex), OnigBytes(regex) + regex.size(),
                                ONIG_OPTION_NONE, Unicode16Encoding(), PatternSyntax(), &details);
    if (status == ONIGERR_INVALID_ARGUMENT) {
      throw place.Bad("a property is not supported; reprofarm reads ",
                      Join(kPatternProperties, ", "));
    }
    if (status != ONIG_NORMAL) {
      throw place.Bad("the pattern cannot be used: ", Printable(OnigMessage(status, details)));
    }
    regex_.reset(compiled);
  }

  // Oniguruma does not report how much work a match took. So a match starts with low limits, and
  // each time that it reaches one, the budget pays for that limit and the limit doubles.
  std::vector<Stretch> Cut(std::string_view text, TextBudget& budget,
                           const JsonPlace& place) const {
    const std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits(onig_new_match_param(),
                                                                            onig_free_match_param);
    if (limits == nullptr) throw std::bad_alloc();
    const OnigUChar* bytes = OnigBytes(text);
    return CutAtMatches(text, [&](size_t begin) -> std::optional<size_t> {
      uint32_t retries = kFirstRetryLimit;
      uint32_t stack = kFirstStackLimit;
      budget.TakeSteps(1, place);
      while (true) {
        onig_set_retry_limit_in_match_of_match_param(limits.get(), retries);
        onig_set_match_stack_limit_size_of_match_param(limits.get(), stack);
        const int length = onig_match_with_param(regex_.get(), bytes, bytes + text.size(),
                                                 bytes + begin, nullptr, 0, limits.get());
        if (length >= 0) return begin + length;
        if (length == ONIG_MISMATCH) return std::nullopt;
        const bool may_grow = length == ONIGERR_MATCH_STACK_LIMIT_OVER && stack < kLastStackLimit;
        if (!may_grow && length != ONIGERR_RETRY_LIMIT_IN_MATCH_OVER) {
          throw place.Bad("matching failed: ", OnigMessage(length));
        }
        uint32_t& reached = may_grow ? stack : retries;
        budget.TakeSteps(reached, place);
        reached *= 2;
      }
    });
  }

 private:
  std::unique_ptr<OnigRegexType, void (*)(OnigRegex)> regex_{nullptr, onig_free};
};

TextPattern::TextPattern(std::string_view source, const JsonValue& place)
    : place_(place), source_(source) {
  if (source.empty() || source.size() > kMaxPatternBytes) {
    throw place.Bad("must have from 1 to ", kMaxPatternBytes, " bytes, not ", source.size());
  }
}

TextPattern TextPattern::Read(const JsonValue& json) {
  if (json.Members().size() != 1) throw json.Bad("must have one key, String or Regex");
  if (const auto literal = json.Find("String")) return Literal(literal->String(), *literal);
  const JsonValue regex = json.Get("Regex");
  return Regex(regex.String(), regex);
}

TextPattern TextPattern::Literal(std::string_view text, const JsonValue& place) {
  return {text, place};
}

TextPattern TextPattern::Regex(std::string_view regex, const JsonValue& place) {
  TextPattern pattern(regex, place);
  pattern.program_ = std::make_shared<const Program>(regex, pattern.place_);
  return pattern;
}

std::vector<TextPattern::Stretch> TextPattern::Cut(std::string_view text,
                                                   TextBudget& budget) const {
  if (program_ != nullptr) return program_->Cut(text, budget, place_);
  return CutAtMatches(text, [&](size_t begin) -> std::optional<size_t> {
    if (!text.substr(begin).starts_with(source_)) return std::nullopt;
    return begin + source_.size();
  });
}

std::string TextPattern::Replace(std::string_view text, std::string_view content,
                                 TextBudget& budget) const {
  std::string out;
  for (const auto [begin, end, is_match] : Cut(text, budget)) {
    if (is_match) budget.Rewrite(end - begin, content.size(), place_);
    out += is_match ? content : text.substr(begin, end - begin);
  }
  return out;
}

}  // namespace reprofarm
