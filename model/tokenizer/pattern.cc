#include "model/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <utility>

#include "model/tokenizer/regex_dialect.h"

namespace reprofarm {
namespace {

// PCRE2's own limit starts anew at each place in the text and leaves scanning out, so a callout
// before each item of the pattern does the counting. The shortcuts that would bypass it are off.
constexpr uint32_t kCompileOptions =
    PCRE2_UTF | PCRE2_UCP | PCRE2_AUTO_CALLOUT | PCRE2_NO_START_OPTIMIZE | PCRE2_NO_AUTO_POSSESS;

struct StepCounter {
  TextBudget& budget;
  int64_t position;
};

// An item is one step, and so is each byte that the matcher has advanced since the last item.
int CountSteps(pcre2_callout_block* block, void* data) {
  StepCounter& counter = *static_cast<StepCounter*>(data);
  const auto position = static_cast<int64_t>(block->current_position);
  const int64_t advance = position - std::exchange(counter.position, position);
  return counter.budget.TakeSteps(1 + std::max<int64_t>(advance, 0)) ? 0 : PCRE2_ERROR_CALLOUT;
}

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 200> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

template <typename Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

// `find` gives the first match at or after a position, if there is one.
template <typename Find>
std::vector<TextPattern::Stretch> CutAtMatches(size_t size, const Find& find) {
  std::vector<TextPattern::Stretch> stretches;
  size_t done = 0;
  while (done < size) {
    const std::optional<TextPattern::Stretch> match = find(done);
    const size_t begin = match ? match->begin : size;
    if (begin > done) stretches.push_back({done, begin, false});
    if (!match) break;
    stretches.push_back(*match);
    done = match->end;
  }
  return stretches;
}

}  // namespace

class TextPattern::Program {
 public:
  Program(std::string_view regex, const JsonPlace& place) : code_(nullptr, pcre2_code_free) {
    const std::string text = TranslateRegex(regex, place);
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(Units(text), text.size(), kCompileOptions, &error, &offset, nullptr));
    if (code_ == nullptr) throw place.Bad("the pattern cannot be used: ", ErrorText(error));
    uint32_t matches_empty = 0;
    pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty != 0) throw place.Bad("a pattern that can match nothing is not supported");
  }

  std::vector<Stretch> Cut(std::string_view text, TextBudget& budget,
                           const JsonPlace& place) const {
    const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                             pcre2_match_context_free);
    if (match == nullptr || context == nullptr) throw std::bad_alloc();
    StepCounter counter = {.budget = budget, .position = 0};
    pcre2_set_callout(context.get(), CountSteps, &counter);
    pcre2_set_match_limit(context.get(), UINT32_MAX);
    return CutAtMatches(text.size(), [&](size_t from) -> std::optional<Stretch> {
      const int status =
          pcre2_match(code_.get(), Units(text), text.size(), from,
                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), context.get());
      if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
      if (status == PCRE2_ERROR_CALLOUT) {
        throw place.Bad("matching takes more than ", kMaxMatchStepsPerByte,
                        " steps for each byte of the text");
      }
      if (status < 0) throw place.Bad("matching failed: ", ErrorText(status));
      const size_t* edges = pcre2_get_ovector_pointer(match.get());
      return Stretch{edges[0], edges[1], true};
    });
  }

 private:
  Owned<pcre2_code> code_;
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
  return CutAtMatches(text.size(), [&](size_t from) -> std::optional<Stretch> {
    const size_t begin = text.find(source_, from);
    if (begin == std::string_view::npos) return std::nullopt;
    return Stretch{begin, begin + source_.size(), true};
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
