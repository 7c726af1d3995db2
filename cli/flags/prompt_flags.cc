#include "cli/flags/prompt_flags.h"

#include <algorithm>
#include <iostream>

#include "cli/prompts/chats.h"

namespace reprofarm {

void PromptFlags::Declare(Flags& flags) {
  const auto place = [this](const char* flag) {
    return Cat(flag, " (sequence ", prompts_.size() + 1, ')');
  };
  flags
      .Add(
          "--prompt", "TEXT", "A prompt; repeatable",
          [this, place](const std::string& text) { prompts_.push_back({text, place("--prompt")}); })
      .Repeatable();
  flags
      .Add("--tokens", "1,2,3", "A prompt as token ids; repeatable",
           [this, place](const std::string& text) {
             const std::vector<int64_t> ids = ParseIntegers(text, 0, INT32_MAX);
             prompts_.push_back({Tokens(ids.begin(), ids.end()), place("--tokens")});
           })
      .Repeatable();
  flags.Text("--prompts-file", "FILE", "Prompts as lines of text, JSON, CSV or TSV; may be gzip",
             path_);
  flags.Text("--prompt-field", "KEY", "The field or column that has the prompt (default: prompt)",
             file_.field);
  flags.Integer("--max-prompts", "Take only the file's first prompts", file_.limit, 1, INT32_MAX);
  flags.Switch("--chat", "Ask each text as a user's message, through the model's chat template",
               file_.is_chat);
}

void PromptFlags::Read() {
  if (file_.is_chat) std::ranges::for_each(prompts_, MakeChat);
  if (!path_.empty()) {
    file_.path = path_;
    std::ranges::move(ReadPrompts(file_), std::back_inserter(prompts_));
  } else if (!file_.field.empty() || file_.limit > 0) {
    throw BadInput("--prompt-field and --max-prompts need --prompts-file");
  }
  if (prompts_.empty()) throw BadInput("give at least one --prompt, --tokens or --prompts-file");
}

bool PromptFlags::NeedsTokenizer() const {
  return std::ranges::any_of(prompts_, &Prompt::NeedsTokenizer);
}

ModelQuery PromptFlags::WithNeeds(ModelQuery query) const {
  query.needs_tokenizer |= NeedsTokenizer();
  query.needs_chat_files = std::ranges::any_of(prompts_, &Prompt::IsChat);
  return query;
}

std::vector<Tokens> PromptFlags::Encode(const NamedModel& model, const Tokenizer* tokenizer,
                                        int64_t new_tokens) {
  ApplyTemplate(model.folder, tokenizer);
  std::vector<Tokens> sequences;
  sequences.reserve(prompts_.size());
  for (const Prompt& prompt : prompts_) {
    sequences.push_back(EncodePrompt(prompt, tokenizer, model.description->config(), new_tokens));
  }
  return sequences;
}

std::vector<Tokens> PromptFlags::Encode(const Path& folder, const Tokenizer& tokenizer) {
  ApplyTemplate(folder, &tokenizer);
  std::vector<Tokens> sequences;
  sequences.reserve(prompts_.size());
  for (const Prompt& prompt : prompts_) sequences.push_back(TokensOf(prompt, &tokenizer));
  return sequences;
}

void PromptFlags::ApplyTemplate(const Path& folder, const Tokenizer* tokenizer) {
  if (MissesChatTemplate(folder, prompts_)) {
    std::cerr << "This model has a chat template; add --chat to ask it as its users do\n";
  }
  ApplyChatTemplate(folder, tokenizer, prompts_);
}

}  // namespace reprofarm
