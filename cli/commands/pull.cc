#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/format/printable.h"
#include "cli/commands/commands.h"
#include "cli/progress_line.h"
#include "model/config/config.h"
#include "model/hub/hub.h"
#include "report/json.h"

namespace reprofarm {
namespace {

class PullCommand final : public Command {
 public:
  Help Describe() const override {
    return {.name = "pull",
            .summary = "Download a model from the Hugging Face hub, and print its folder",
            .example = "reprofarm pull HuggingFaceTB/SmolLM2-135M-Instruct"};
  }

  void Declare(Flags& flags) override {
    const auto read_name = [this](const std::string& text) {
      const std::optional<HubName> name = HubName::Parse(text);
      if (!name) {
        throw BadInput('"', text, "\" is not a hub name; write ORG/NAME or ORG/NAME@REVISION");
      }
      name_ = *name;
    };
    flags.Add("MODEL", "NAME[@REVISION]", "A hub name, with a branch, tag or commit", read_name)
        .Required();
    flags.Text("--models", "DIR", "The cache to fill, in place of the hub cache", cache_);
    flags.Json(json_);
  }

  ExitCode Run() override {
    const PulledModel model = PullShowingProgress();
    std::cout << (json_ ? JsonText(
                              nlohmann::ordered_json{{"model", name_.Text()},
                                                     {"commit", model.commit},
                                                     {"folder", model.folder.string()},
                                                     {"downloaded_bytes", model.downloaded_bytes}})
                        : Cat(Printable(model.folder.string()), '\n'));
    return ExitCode::kPass;
  }

 private:
  PulledModel PullShowingProgress() const {
    ProgressLine line;
    return Pull(
        name_,
        {.cache = cache_, .progress = line.AsProgress(), .check_before_weights = ReadModelConfig});
  }

  HubName name_;
  std::string cache_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePullCommand() { return std::make_unique<PullCommand>(); }

}  // namespace reprofarm
