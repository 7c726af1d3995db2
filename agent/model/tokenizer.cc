#include "agent/model/tokenizer.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>

#include "agent/model/bpe.h"
#include "agent/model/pre_tokenizer.h"
#include "base/format.h"

namespace reprofarm {
namespace {

int32_t TokenId(const JsonValue& value) {
  return static_cast<int32_t>(value.Integer(0, std::numeric_limits<int32_t>::max()));
}

// Tokens that are cut out of the text whole, before any merging.
class AddedTokens {
 public:
  void Add(const std::string& text, int32_t id) {
    if (text.empty()) return;
    ids_[text] = id;
    longest_ = std::max(longest_, text.size());
  }

  // Appends the leftmost-longest matches to `tokens`, and hands the text between them to `other`.
  void Cut(std::string_view text, Tokens& tokens,
           const std::function<void(std::string_view)>& other) const {
    size_t done = 0;
    for (size_t start = 0; start < text.size(); start = std::max(start + 1, done)) {
      for (size_t length = std::min(longest_, text.size() - start); length > 0; --length) {
        const auto found = ids_.find(text.substr(start, length));
        if (found == ids_.end()) continue;
        if (start > done) other(text.substr(done, start - done));
        tokens.push_back(found->second);
        done = start + length;
        break;
      }
    }
    if (done < text.size()) other(text.substr(done));
  }

 private:
  std::map<std::string, int32_t, std::less<>> ids_;
  size_t longest_ = 0;
};

class BytePairTokenizer final : public Tokenizer {
 public:
  explicit BytePairTokenizer(const JsonValue& json) : model_(json.Get("model")), words_(json) {
    if (const auto added = json.Find("added_tokens")) {
      for (const JsonValue& token : added->Items()) ReadAddedToken(token);
    }
    if (const auto processor = json.Find("post_processor")) ReadPostProcessor(*processor);
  }

  Tokens Encode(std::string_view text) const override {
    if (!IsUtf8(text)) throw BadInput("the prompt \"", Printable(text, 60), "\" is not UTF-8");
    Tokens tokens = before_;
    raw_tokens_.Cut(text, tokens, [&](std::string_view raw) {
      normalized_tokens_.Cut(words_.Normalize(raw), tokens, [&](std::string_view plain) {
        for (const std::string& word : words_.Split(plain)) model_.AppendTokens(word, tokens);
      });
    });
    tokens.insert(tokens.end(), after_.begin(), after_.end());
    return tokens;
  }

  std::string Decode(const Tokens& tokens) const override {
    std::string text;
    for (const int32_t id : tokens) {
      const auto added = added_texts_.find(id);
      text += added != added_texts_.end() ? added->second : model_.BytesOfToken(id);
    }
    return text;
  }

 private:
  void ReadAddedToken(const JsonValue& token) {
    for (const char* flag : {"lstrip", "rstrip", "single_word"}) {
      if (token.BoolOr(flag, false)) throw token.Bad(flag, " is not supported");
    }
    const std::string text = token.Get("content").String();
    const int32_t id = TokenId(token.Get("id"));
    added_texts_[id] = text;
    if (token.BoolOr("normalized", false)) {
      normalized_tokens_.Add(words_.Normalize(text), id);
    } else {
      raw_tokens_.Add(text, id);
    }
  }

  void ReadPostProcessor(const JsonValue& json) {
    const std::string type = json.Get("type").String();
    if (type == "Sequence") {
      for (const JsonValue& processor : json.Get("processors").Items())
        ReadPostProcessor(processor);
    } else if (type == "TemplateProcessing") {
      ReadTemplate(json);
    } else if (type != "ByteLevel") {  // Which only moves offsets.
      throw json.Bad('"', type, "\" is not supported; TemplateProcessing and ByteLevel are");
    }
  }

  void ReadTemplate(const JsonValue& json) {
    Tokens leading;
    int texts = 0;
    for (const JsonValue& item : json.Get("single").Items()) {
      const std::optional<JsonValue> special = item.Find("SpecialToken");
      if (!special) {
        ++texts;
        continue;
      }
      const JsonValue definition = json.Get("special_tokens").Get(special->Get("id").String());
      for (const JsonValue& id : definition.Get("ids").Items()) {
        (texts == 0 ? leading : after_).push_back(TokenId(id));
      }
    }
    if (texts != 1) throw json.Get("single").Bad("must hold the text exactly once");
    before_.insert(before_.begin(), leading.begin(), leading.end());
  }

  BytePairModel model_;
  PreTokenizer words_;
  AddedTokens raw_tokens_;         // Matched before the normalizer.
  AddedTokens normalized_tokens_;  // Matched after it.
  std::map<int32_t, std::string> added_texts_;
  Tokens before_;
  Tokens after_;
};

}  // namespace

std::unique_ptr<Tokenizer> ParseTokenizer(const JsonValue& json) {
  return std::make_unique<BytePairTokenizer>(json);
}

}  // namespace reprofarm
