#include "cli/suite/suite_models.h"

#include <algorithm>
#include <iostream>

#include "cli/prompts/chats.h"
#include "cli/prompts/prompts_file.h"
#include "cli/suite/suite_cases.h"
#include "model/engine/sampling.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxModelTables = 1000;

std::vector<Prompt> ReadFilePrompts(const TomlValue& table, const Path& base, bool is_chat) {
  const std::optional<TomlValue> path = table.Find("prompts_file");
  const std::optional<TomlValue> field = table.Find("prompt_field");
  const std::optional<TomlValue> limit = table.Find("max_prompts");
  if (!path) {
    if (field || limit) throw table.Bad(R"("prompt_field" and "max_prompts" need "prompts_file")");
    return {};
  }
  const PromptsFile file{.path = base / ReadPath(*path),
                         .field = field ? field->String() : "",
                         .limit = limit ? limit->Integer(1, kMaxSuiteTokens) : 0,
                         .is_chat = is_chat};
  return path->Blame([&] { return ReadPrompts(file); });
}

std::vector<Prompt> ReadAllPrompts(const TomlValue& table, const Path& base) {
  const std::optional<TomlValue> chat = table.Find("chat");
  const bool is_chat = chat && chat->Bool();
  std::vector<Prompt> prompts;
  if (const auto texts = table.Find("prompts")) {
    for (const TomlValue& text : texts->Items()) prompts.push_back({text.String(), text.Where()});
    if (is_chat) std::ranges::for_each(prompts, MakeChat);
  }
  if (const auto lists = table.Find("tokens")) {
    const bool is_nested = lists->Items().front().IsList();
    for (const TomlValue& list : is_nested ? lists->Items() : std::vector{*lists}) {
      Tokens tokens;
      for (const TomlValue& id : list.Items())
        tokens.push_back(static_cast<int32_t>(id.Integer(0, INT32_MAX)));
      prompts.push_back({tokens, list.Where()});
    }
  }
  std::ranges::move(ReadFilePrompts(table, base, is_chat), std::back_inserter(prompts));
  return prompts;
}

void AddPrompts(const std::vector<Prompt>& prompts, const Tokenizer* tokenizer,
                const ModelConfig& config, v1::ModelCase& model, int64_t& total) {
  for (const Prompt& prompt : prompts) {
    const Tokens tokens = EncodePrompt(prompt, tokenizer, config, model.new_tokens());
    total += std::ssize(tokens);
    if (total > kMaxSuiteTokens) {
      throw BadInput(prompt.place, ": takes the suite past the limit of ", kMaxSuiteTokens,
                     " prompt tokens");
    }
    model.add_prompts()->mutable_tokens()->Add(tokens.begin(), tokens.end());
  }
}

// A temperature of 0 leaves the case greedy, with the id that it has without the key.
void ReadSampling(const TomlValue& table, v1::ModelCase& model) {
  Sampling sampling;
  if (const auto key = table.Find("temperature")) {
    sampling.temperature = NarrowSetting(key->Number());
    key->Blame([&] { CheckSampling(sampling); });
  }
  if (sampling.IsGreedy()) {
    for (const char* name : {"top_k", "top_p", "sampling_seed"}) {
      if (const auto key = table.Find(name)) {
        throw key->Bad('"', name,
                       R"(" needs a "temperature" above 0; without one, decoding is greedy)");
      }
    }
    return;
  }
  if (const auto key = table.Find("top_p")) {
    sampling.top_p = NarrowSetting(key->Number());
    key->Blame([&] { CheckSampling(sampling); });
  }
  v1::SamplingSettings& settings = *model.mutable_sampling();
  settings.set_temperature(sampling.temperature);
  settings.set_top_p(sampling.top_p);
  if (const auto key = table.Find("top_k")) settings.set_top_k(key->Integer(0, kMaxSampledTokens));
  if (const auto key = table.Find("sampling_seed")) settings.set_seed(key->Integer(0, INT64_MAX));
}

}  // namespace

std::vector<std::string> SuiteModels::Keys() {
  return {"model",        "seed",        "prompts", "tokens",       "prompts_file",
          "prompt_field", "max_prompts", "chat",    "new_tokens",   "ignore_eos",
          "temperature",  "top_k",       "top_p",   "sampling_seed"};
}

v1::ModelCase SuiteModels::Read(const TomlValue& table) {
  if (++tables_ > kMaxModelTables) {
    throw table.Bad("the suite has more than the limit of ", kMaxModelTables, " [[model]] tables");
  }
  const TomlValue place = table.Get("model");
  ReadPath(place);
  v1::ModelCase model;
  model.set_new_tokens(table.Get("new_tokens").Integer(1, kMaxNewTokens));
  if (const auto seed = table.Find("seed")) {
    if (!IsSeeded(place.String()))
      throw seed->Bad(R"("seed" is for seeded: models; sampling takes "sampling_seed")");
    model.set_seed(seed->Integer(0, INT64_MAX));
  }
  ReadSampling(table, model);
  const std::optional<TomlValue> ignore_eos = table.Find("ignore_eos");
  const bool stops = !ignore_eos || !ignore_eos->Bool();
  std::vector<Prompt> prompts = ReadAllPrompts(table, base_);

  const ModelQuery query{.name = place.String(),
                         .seed = model.seed(),
                         .base = base_,
                         .roots = lookup_.roots,
                         .needs_weights = lookup_.needs_weights,
                         .needs_tokenizer = std::ranges::any_of(prompts, &Prompt::NeedsTokenizer),
                         .needs_chat_files = std::ranges::any_of(prompts, &Prompt::IsChat),
                         .progress = lookup_.progress};
  const NamedModel named = place.Blame([&] { return OpenNamedModel(query); });
  if (prompts.empty())
    throw table.Bad(R"(this [[model]] needs "prompts", "tokens" or "prompts_file")");
  const ModelDescription& description = *named.description;
  const Tokenizer* tokenizer =
      place.Blame([&] { return query.needs_tokenizer ? &TokenizerOf(named) : nullptr; });
  if (!has_hinted_ && !table.Find("chat") && MissesChatTemplate(named.folder, prompts)) {
    has_hinted_ = true;
    std::cerr << Cat(place.Where(), ": this model has a chat template; set chat = true to ask it ",
                     "as its users do, or chat = false to keep the prompts plain\n");
  }
  ApplyChatTemplate(named.folder, tokenizer, prompts);
  AddPrompts(prompts, tokenizer, description.config(), model, prompt_tokens_);
  const Tokens stop_tokens =
      place.Blame([&] { return stops ? description.StopTokens() : Tokens(); });
  model.mutable_stop_tokens()->Add(stop_tokens.begin(), stop_tokens.end());
  model.set_has_adapter(description.HasAdapter());
  model.set_model(named.name);
  model.set_commit(named.commit);
  model.set_parameters(CountParameters(description.config()));
  Digest& hash = content_hashes_[{query.name, query.seed}];
  if (hash.empty()) hash = place.Blame([&] { return description.ContentHash(lookup_.progress); });
  model.set_content_hash(hash);
  if (!named.root.empty()) roots_.push_back(named.root);
  if (!named.base_root.empty()) roots_.push_back(named.base_root);
  return model;
}

const Tokenizer& SuiteModels::TokenizerOf(const NamedModel& model) {
  std::unique_ptr<Tokenizer>& tokenizer = tokenizers_[{model.name, model.commit}];
  if (tokenizer == nullptr) tokenizer = model.description->OpenTokenizer();
  return *tokenizer;
}

}  // namespace reprofarm
