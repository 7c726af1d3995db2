#include "model/tokenizer/tokenizer.h"

#include "base/format/printable.h"
#include "model/tokenizer/added_tokens.h"
#include "model/tokenizer/bpe.h"
#include "model/tokenizer/components.h"
#include "model/tokenizer/decoder.h"
#include "model/tokenizer/limits.h"
#include "model/tokenizer/normalizer.h"
#include "model/tokenizer/post_processor.h"
#include "model/tokenizer/pre_tokenizer.h"

namespace reprofarm {
namespace {

using Pass = AddedTokens::Pass;
using Piece = AddedTokens::Piece;

class BytePairTokenizer final : public Tokenizer {
 public:
  explicit BytePairTokenizer(const JsonValue& json)
      : model_(json.Get("model")),
        normalizer_(json),
        pre_tokenizer_(json, normalizer_),
        added_(json, model_, normalizer_),
        frame_(ReadPostProcessor(json)),
        decoder_(json) {}

  Tokens Encode(std::string_view text) const override {
    Tokens tokens = EncodeVerbatim(text);
    tokens.insert(tokens.begin(), frame_.before.begin(), frame_.before.end());
    tokens.insert(tokens.end(), frame_.after.begin(), frame_.after.end());
    return tokens;
  }

  Tokens EncodeVerbatim(std::string_view text) const override {
    if (text.size() > kMaxPromptBytes) {
      throw BadInput("the prompt has ", text.size(), " bytes; the limit is ", kMaxPromptBytes);
    }
    if (!IsUtf8(text)) throw BadInput("the prompt \"", Printable(text, 60), "\" is not UTF-8");
    TextBudget budget(text.size());
    Tokens tokens;
    for (const Piece& piece : added_.Cut(text, Pass::kRaw)) {
      if (piece.id) {
        tokens.push_back(*piece.id);
      } else {
        AppendText(piece, budget, tokens);
      }
    }
    return tokens;
  }

  std::string Decode(const Tokens& tokens) const override {
    std::vector<std::string_view> spellings;
    for (const int32_t id : tokens) {
      const std::string* spelling = added_.Spelling(id);
      if (spelling == nullptr) spelling = model_.Spelling(id);
      if (spelling != nullptr) spellings.emplace_back(*spelling);
    }
    return decoder_.Decode(spellings);
  }

 private:
  void AppendText(const Piece& raw, TextBudget& budget, Tokens& tokens) const {
    const std::string normalized = normalizer_.Apply(raw.text, budget);
    for (const Piece& piece : added_.Cut(normalized, Pass::kNormalized)) {
      if (piece.id) {
        tokens.push_back(*piece.id);
        continue;
      }
      const bool starts_prompt = raw.is_at_start && piece.is_at_start;
      for (const PreTokenizer::Word& word :
           pre_tokenizer_.Split({std::string(piece.text), starts_prompt}, budget)) {
        model_.AppendTokens(word.text, tokens);
      }
    }
  }

  BytePairModel model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokens added_;
  PromptFrame frame_;
  TokenDecoder decoder_;
};

}  // namespace

std::unique_ptr<Tokenizer> ParseTokenizer(const JsonValue& json) {
  const std::optional<JsonValue> version = json.Find("version");
  if (version && version->String() != "1.0") throw UnsupportedName(*version, "1.0");
  return std::make_unique<BytePairTokenizer>(json);
}

}  // namespace reprofarm
