// Turns chats into token ids, through the model's own template and Python's Jinja2.
#pragma once

#include <span>

#include "cli/prompts/prompt.h"

namespace reprofarm {

// Replaces each chat among the prompts by its token ids. `folder` holds the model's files, and is
// empty for a seeded model. One child process renders all the chats. If there are none, nothing is
// started, and `tokenizer` may be null. Throws ErrorKind::kBadInput with the place and the cause.
void ApplyChatTemplate(const Path& folder, const Tokenizer* tokenizer, std::span<Prompt> prompts);

// Returns true if some prompt is a plain text, though the model has a chat template.
bool MissesChatTemplate(const Path& folder, std::span<const Prompt> prompts);

}  // namespace reprofarm
