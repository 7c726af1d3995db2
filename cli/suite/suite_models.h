// The models and prompts of a suite's [[model]] tables.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/crypto.h"
#include "cli/config/toml_reader.h"
#include "cli/suite/suite_file.h"
#include "model/checkpoint/named_model.h"

namespace reprofarm {

class SuiteModels {
 public:
  // Folders and files are relative to `base`.
  SuiteModels(Path base, ModelLookup lookup) : base_(std::move(base)), lookup_(std::move(lookup)) {}

  // The keys that Read takes from a table.
  static std::vector<std::string> Keys();

  // Opens the table's model, tokenizes its prompts and pins its content hash.
  v1::ModelCase Read(const TomlValue& table);

  // Where the checkpoints were found.
  const std::vector<Path>& roots() const { return roots_; }

 private:
  const Tokenizer& TokenizerOf(const NamedModel& model);

  Path base_;
  ModelLookup lookup_;
  std::vector<Path> roots_;
  std::map<std::pair<std::string, uint64_t>, Digest> content_hashes_;  // By name and seed.
  // By name and commit.
  std::map<std::pair<std::string, std::string>, std::unique_ptr<Tokenizer>> tokenizers_;
  int64_t tables_ = 0;
  int64_t prompt_tokens_ = 0;
  bool has_hinted_ = false;  // A suite gets one hint that a model has a chat template.
};

}  // namespace reprofarm
