#include "agent/model/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <array>
#include <cstdlib>

namespace reprofarm {
namespace {

// What ByteLevel cuts by when it has `use_regex`.
constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// PCRE2's \s takes in U+180E, which Unicode's White_Space and the tokenizers library do not.
std::string WithUnicodeSpaces(std::string_view pattern) {
  std::string out;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view piece = pattern.substr(i, pattern[i] == '\\' ? 2 : 1);
    if (piece == "\\s" || piece == "\\S") {
      out += piece == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      out += piece;
    }
    i += piece.size() - 1;
  }
  return out;
}

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 200> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

class PreTokenizer::Pattern {
 public:
  Pattern(std::string_view pattern, const JsonValue& place) : code_(nullptr, pcre2_code_free) {
    const std::string text = WithUnicodeSpaces(pattern);
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(Units(text), text.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &error, &offset,
                              nullptr));
    if (code_ == nullptr) throw place.Bad("the pattern cannot be used: ", ErrorText(error));
  }

  // Appends the matches in `text` and the stretches between them.
  void Cut(std::string_view text, std::vector<std::string>& pieces) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    size_t done = 0;
    while (done < text.size()) {
      const int status = pcre2_match(code_.get(), Units(text), text.size(), done,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw BadInput("the tokenizer cannot cut the text: ", ErrorText(status));
      const size_t* edges = pcre2_get_ovector_pointer(match.get());
      if (edges[0] > done) pieces.emplace_back(text.substr(done, edges[0] - done));
      pieces.emplace_back(text.substr(edges[0], edges[1] - edges[0]));
      done = edges[1];
    }
    if (done < text.size()) pieces.emplace_back(text.substr(done));
  }

 private:
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_;
};

PreTokenizer::PreTokenizer(const JsonValue& tokenizer) {
  if (const auto normalizer = tokenizer.Find("normalizer")) ReadNormalizer(*normalizer);
  if (const auto pre_tokenizer = tokenizer.Find("pre_tokenizer")) ReadStage(*pre_tokenizer);
  if (!is_byte_level_) {
    throw tokenizer.Bad("has no ByteLevel pre_tokenizer; only byte-level BPE is supported");
  }
}

void PreTokenizer::ReadNormalizer(const JsonValue& json) {
  const std::string type = json.Get("type").String();
  if (type == "Sequence") {
    for (const JsonValue& normalizer : json.Get("normalizers").Items()) ReadNormalizer(normalizer);
  } else if (type == "NFC") {
    composes_ = true;
  } else {
    throw json.Bad('"', type, "\" is not supported; only NFC is");
  }
}

void PreTokenizer::ReadStage(const JsonValue& json) {
  const std::string type = json.Get("type").String();
  const auto compile = [&](std::string_view text) { return std::make_shared<Pattern>(text, json); };
  if (is_byte_level_) throw json.Bad("a stage after ByteLevel is not supported");
  if (type == "Sequence") {
    for (const JsonValue& stage : json.Get("pretokenizers").Items()) ReadStage(stage);
  } else if (type == "Digits") {
    stages_.push_back({compile(json.BoolOr("individual_digits", false) ? "\\p{N}" : "\\p{N}+")});
  } else if (type == "Split") {
    if (json.Get("behavior").String() != "Isolated" || json.BoolOr("invert", false)) {
      throw json.Bad("only a Split that is Isolated and not inverted is supported");
    }
    stages_.push_back({compile(json.Get("pattern").Get("Regex").String())});
  } else if (type == "ByteLevel") {
    is_byte_level_ = true;
    stages_.push_back({.pattern = json.BoolOr("use_regex", true) ? compile(kGpt2Pattern) : nullptr,
                       .adds_space = json.BoolOr("add_prefix_space", true)});
  } else {
    throw json.Bad('"', type, "\" is not supported; Digits, Split and ByteLevel are");
  }
}

std::string PreTokenizer::Normalize(std::string_view text) const {
  if (!composes_) return std::string(text);
  utf8proc_uint8_t* raw = nullptr;
  const auto length =
      utf8proc_map(Units(text), std::ssize(text), &raw,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(raw, std::free);
  if (length < 0) throw BadInput("the text cannot be normalised: ", utf8proc_errmsg(length));
  return {raw, raw + length};
}

std::vector<std::string> PreTokenizer::Split(std::string_view text) const {
  std::vector<std::string> words = {std::string(text)};
  for (const Stage& stage : stages_) {
    std::vector<std::string> pieces;
    for (std::string& word : words) {
      if (stage.adds_space && !word.starts_with(' ')) word.insert(word.begin(), ' ');
      if (stage.pattern != nullptr) {
        stage.pattern->Cut(word, pieces);
      } else {
        pieces.push_back(std::move(word));
      }
    }
    words = std::move(pieces);
  }
  return words;
}

}  // namespace reprofarm
