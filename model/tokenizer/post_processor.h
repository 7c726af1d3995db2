// The `post_processor` of a tokenizer.json names the special tokens that go around every prompt.
#pragma once

#include "model/tokenizer/tokenizer.h"

namespace reprofarm {

struct PromptFrame {
  Tokens before;
  Tokens after;
};

PromptFrame ReadPostProcessor(const JsonValue& tokenizer);

}  // namespace reprofarm
