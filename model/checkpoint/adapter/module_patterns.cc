#include "model/checkpoint/adapter/module_patterns.h"

#include <array>

#include "base/format/printable.h"
#include "model/tokenizer/regex_encoding.h"

namespace reprofarm {
namespace {

constexpr size_t kMaxRegexes = 256;
constexpr size_t kMaxRegexBytes = 4096;
constexpr uint32_t kMaxRetries = 100'000;

const OnigUChar* Unsigned(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

}  // namespace

class ModulePatterns::Regex {
 public:
  Regex(std::string_view source, JsonValue place) : place_(std::move(place)) {
    OnigRegex compiled = nullptr;
    OnigErrorInfo details{};
    const int status =
        onig_new(&compiled, Unsigned(source), Unsigned(source) + source.size(), ONIG_OPTION_NONE,
                 Unicode16Encoding(), ONIG_SYNTAX_PYTHON, &details);
    if (status != ONIG_NORMAL) {
      std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> text{};
      const int length = onig_error_code_to_str(text.data(), status, &details);
      throw place_.Bad("the pattern cannot be used: ",
                       Printable(std::string(text.data(), text.data() + length)));
    }
    regex_.reset(compiled);
  }

  bool MatchesStartOf(std::string_view name) const {
    const std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits(onig_new_match_param(),
                                                                            onig_free_match_param);
    if (limits == nullptr) throw std::bad_alloc();
    onig_set_retry_limit_in_match_of_match_param(limits.get(), kMaxRetries);
    const int length =
        onig_match_with_param(regex_.get(), Unsigned(name), Unsigned(name) + name.size(),
                              Unsigned(name), nullptr, ONIG_OPTION_NONE, limits.get());
    if (length < ONIG_MISMATCH) throw place_.Bad("the pattern takes too many steps for ", name);
    return length >= 0;
  }

 private:
  JsonValue place_;
  std::unique_ptr<OnigRegexType, void (*)(OnigRegex)> regex_{nullptr, onig_free};
};

void ModulePatterns::AddEnding(const std::string& ending) { endings_.emplace(ending, count_++); }

void ModulePatterns::AddEndingRegex(const std::string& regex, const JsonValue& place) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
  if (regex.find_first_not_of(kPlain) == std::string::npos) return AddEnding(regex);
  AddWholeRegex(Cat(R"((?:.*\.)?(?:)", regex, ')'), place);
}

void ModulePatterns::AddWholeRegex(const std::string& regex, const JsonValue& place) {
  if (regexes_.size() == kMaxRegexes || regex.size() > kMaxRegexBytes) {
    throw place.Bad("passes the limit of ", kMaxRegexes, " regular expressions, of ",
                    kMaxRegexBytes, " bytes each");
  }
  regexes_.emplace_back(std::make_shared<const Regex>(Cat("(?:", regex, ")$"), place), count_++);
}

std::vector<size_t> ModulePatterns::Matches(std::string_view name) const {
  std::vector<size_t> numbers;
  for (size_t start = 0; start < name.size(); ++start) {
    if (start != 0 && name[start - 1] != '.') continue;
    const auto ending = endings_.find(name.substr(start));
    if (ending != endings_.end()) numbers.push_back(ending->second);
  }
  for (const auto& [regex, number] : regexes_) {
    if (regex->MatchesStartOf(name)) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace reprofarm
