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
    prompts_.Read();
    const auto [tokenizer, folder] = Open();
    Json sequences = Json::array();
    std::string report;
    for (const Tokens& tokens : prompts_.Encode(folder, *tokenizer)) {
      sequences.push_back({{"tokens", tokens}, {"text", tokenizer->Decode(tokens)}});
      report += Cat(Join(tokens, ","), '\n');
    }
    std::cout << (json_ ? JsonText(Json{{"sequences", sequences}}) : report);
    return ExitCode::kPass;
  }

 private:
  // Returns the tokenizer, and the folder in which a chat template would be.
  std::pair<std::unique_ptr<Tokenizer>, Path> Open() const {
    if (model_.empty() == path_.empty()) throw BadInput("give either --model or --tokenizer");
    if (model_.empty()) {
      const bool is_folder = std::filesystem::is_directory(path_);
      const Path file = is_folder ? Path(path_) / "tokenizer.json" : Path(path_);
      return {ParseTokenizer(JsonValue::Read(file)), std::filesystem::absolute(file).parent_path()};
    }
    ProgressLine line;
    const NamedModel model = OpenNamedModel(prompts_.WithNeeds({.name = model_,
                                                                .needs_weights = false,
                                                                .needs_tokenizer = true,
                                                                .progress = line.AsProgress()}));
    return {model.description->OpenTokenizer(), model.folder};
  }

  std::string model_;
  std::string path_;
  PromptFlags prompts_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeTokenizeCommand() { return std::make_unique<TokenizeCommand>(); }

}  // namespace reprofarm
