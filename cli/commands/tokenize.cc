#include <iostream>
#include <nlohmann/json.hpp>

#include "agent/model/tokenizer.h"
#include "cli/commands/commands.h"
#include "proto/json.h"

namespace reprofarm {
namespace {

using Json = nlohmann::ordered_json;

class TokenizeCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "tokenize",
            .summary = "Print the token ids of each prompt",
            .example = "reprofarm tokenize --tokenizer tokenizer.json --prompt 'How are you?'"};
  }

  void Declare(Flags& flags) override {
    flags.Text("--tokenizer", "PATH", "A tokenizer.json, or a folder with one", path_).Required();
    flags
        .Add("--prompt", "TEXT", "A prompt; repeatable",
             [this](const std::string& text) { prompts_.push_back(text); })
        .Repeatable()
        .Required();
    flags.Json(json_);
  }

  ExitCode Run() override {
    Path file = path_;
    if (std::filesystem::is_directory(file)) file /= "tokenizer.json";
    const std::unique_ptr<Tokenizer> tokenizer = ParseTokenizer(JsonValue::Read(file));
    Json sequences = Json::array();
    std::string report;
    for (size_t i = 0; i < prompts_.size(); ++i) {
      const Tokens tokens = Encode(*tokenizer, i);
      sequences.push_back({{"tokens", tokens}, {"text", tokenizer->Decode(tokens)}});
      report += Cat(Join(tokens, ","), '\n');
    }
    std::cout << (json_ ? JsonText(Json{{"sequences", sequences}}) : report);
    return ExitCode::kPass;
  }

 private:
  Tokens Encode(const Tokenizer& tokenizer, size_t sequence) const {
    try {
      return tokenizer.Encode(prompts_[sequence]);
    } catch (const Error& error) {
      throw Error(error.kind(), "--prompt (sequence ", sequence + 1, "): ", error.what());
    }
  }

  std::string path_;
  std::vector<std::string> prompts_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTokenizeCommand() { return std::make_unique<TokenizeCommand>(); }

}  // namespace reprofarm
