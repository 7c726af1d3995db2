#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/flags/prompt_flags.h"
#include "cli/progress_line.h"
#include "model/checkpoint/named_model.h"
#include "report/json.h"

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
    flags.Text("--model", "MODEL", "A folder or a hub name; no weights are downloaded", model_);
    flags.Text("--tokenizer", "PATH", "Or a tokenizer.json, or a folder with one", path_);
    prompts_.Declare(flags);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const std::vector<Prompt> prompts = prompts_.Read();
    const std::unique_ptr<Tokenizer> tokenizer = Open();
    Json sequences = Json::array();
    std::string report;
    for (const Prompt& prompt : prompts) {
      const Tokens tokens = TokensOf(prompt, tokenizer.get());
      sequences.push_back({{"tokens", tokens}, {"text", tokenizer->Decode(tokens)}});
      report += Cat(Join(tokens, ","), '\n');
    }
    std::cout << (json_ ? JsonText(Json{{"sequences", sequences}}) : report);
    return ExitCode::kPass;
  }

 private:
  std::unique_ptr<Tokenizer> Open() const {
    if (model_.empty() == path_.empty()) throw BadInput("give either --model or --tokenizer");
    if (model_.empty()) {
      const bool is_folder = std::filesystem::is_directory(path_);
      return ParseTokenizer(
          JsonValue::Read(is_folder ? Path(path_) / "tokenizer.json" : Path(path_)));
    }
    ProgressLine line;
    return OpenNamedModel({.name = model_,
                           .needs_weights = false,
                           .needs_tokenizer = true,
                           .progress = line.AsProgress()})
        .description->OpenTokenizer();
  }

  std::string model_;
  std::string path_;
  PromptFlags prompts_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTokenizeCommand() { return std::make_unique<TokenizeCommand>(); }

}  // namespace reprofarm
