#include "cli/prompts/chats.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/embedded.h"
#include "base/format/printable.h"
#include "base/system/process.h"
#include "cli/prompts/chat_template.h"
#include "cli/prompts/entries.h"
#include "model/tokenizer/limits.h"

namespace reprofarm {
namespace {

// The renderer holds itself to these limits before it reads a template.
constexpr int64_t kRendererMemoryBytes = int64_t{1} << 30;
constexpr int64_t kMaxRenderedBytes = int64_t{64} << 20;  // This counts all chats together.
constexpr int64_t kRendererSeconds = 3;
constexpr int64_t kChatsPerExtraSecond = 500;
constexpr int64_t kBytesPerExtraSecond = int64_t{1} << 20;
// JSON spells a byte in at most six, and each chat's line has a few of its own.
constexpr int64_t kMaxReplyBytes = 7 * kMaxRenderedBytes;

// Runs the script in `folder` on the file "request" there, which makes "reply" and "errors".
// Python looks for modules beside a script and not in the working folder, and -E keeps PYTHONPATH
// from adding that folder.
ExitStatus RunRenderer(const Path& folder) {
  std::vector<std::string> arguments = {"python3", "-E", (folder / "render_chats.py").string()};
  const Path request = folder / "request";
  const Path reply = folder / "reply";
  const Path errors = folder / "errors";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, request.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, reply.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t pid = 0;
  errno =
      posix_spawnp(&pid, "python3", &actions, nullptr, NullTerminated(arguments).data(), environ);
  const std::string failure = errno == 0 ? "" : SystemError();
  posix_spawn_file_actions_destroy(&actions);
  if (!failure.empty()) {
    throw BadInput("chats need Python 3 with Jinja2 on this machine, and python3 cannot be run: ",
                   failure, "; on Debian or Ubuntu, install python3-jinja2");
  }
  int raw = 0;
  while (waitpid(pid, &raw, 0) < 0) {
    if (errno != EINTR) return {.is_unreadable = true};
  }
  return ExitStatus::FromWait(raw);
}

// Returns one line for each chat, in the form that render_chats.py describes.
std::string RequestLines(const std::vector<Prompt*>& chats) {
  std::string lines;
  for (const Prompt* prompt : chats) {
    const Chat& chat = std::get<Chat>(prompt->content);
    std::string line = Cat('[', chat.path, ',', chat.record, ']');
    std::ranges::replace(line, '\n', ' ');
    lines += line + '\n';
  }
  return lines;
}

struct Rendering {
  std::string reply;
  std::string failure;  // Why the reply lacks lines, if it does.
};

Rendering Render(const ChatTemplate& chat_template, const std::vector<Prompt*>& chats) {
  const std::string lines = RequestLines(chats);
  const int64_t seconds = kRendererSeconds + (std::ssize(chats) / kChatsPerExtraSecond) +
                          (std::ssize(lines) / kBytesPerExtraSecond);
  const nlohmann::json settings = {{"file", Printable(chat_template.file.string())},
                                   {"sources", chat_template.sources},
                                   {"special_tokens", chat_template.special_tokens},
                                   {"seconds", seconds},
                                   {"memory_bytes", kRendererMemoryBytes},
                                   {"chat_bytes", kMaxPromptBytes},
                                   {"total_bytes", kMaxRenderedBytes}};
  const TemporaryFolder folder;
  WriteFile(folder.path() / "render_chats.py", {EmbeddedFile("cli/prompts/render_chats.py")});
  WriteFile(folder.path() / "request", {settings.dump(), "\n", lines}, Access::kOwner);
  const ExitStatus status = RunRenderer(folder.path());
  Rendering rendering{.reply = ReadFile(folder.path() / "reply", kMaxReplyBytes)};
  if (status.signal == SIGPROF) {
    rendering.failure = Cat("the chat template in ", chat_template.file.string(),
                            " takes more than the limit of ", seconds, " s of processor time");
  } else {
    const std::string errors = ReadFile(folder.path() / "errors", kMaxRenderedBytes);
    rendering.failure = Cat("python3, which renders chats, ", status.Describe(), ": ",
                            PrintableLines(WithoutWhiteSpace(errors), 2000));
  }
  return rendering;
}

}  // namespace

void ApplyChatTemplate(const Path& folder, const Tokenizer* tokenizer, std::span<Prompt> prompts) {
  std::vector<Prompt*> chats;
  for (Prompt& prompt : prompts) {
    if (prompt.IsChat()) chats.push_back(&prompt);
  }
  if (chats.empty()) return;
  const std::string needs = Cat(chats.front()->place, ": is a chat, but ");
  if (folder.empty()) throw BadInput(needs, "a seeded model has no chat template");
  const ChatTemplate chat_template = ReadChatTemplate(folder);
  if (chat_template.sources.empty()) {
    throw BadInput(needs, folder.string(), " has no chat template in chat_template.jinja, ",
                   "tokenizer_config.json or chat_template.json; use a model that is tuned for ",
                   "chats, or give plain text");
  }
  const Rendering rendering = Render(chat_template, chats);
  TextCursor reply(rendering.reply);
  for (Prompt* prompt : chats) {
    const nlohmann::json line = nlohmann::json::parse(reply.TakeLine(), nullptr, false);
    prompt->content = prompt->Blame([&] {
      if (line.is_string()) return tokenizer->EncodeVerbatim(line.get_ref<const std::string&>());
      throw BadInput(line.contains("error") ? Printable(line["error"].get<std::string>(), 1000)
                                            : rendering.failure);
    });
  }
}

bool MissesChatTemplate(const Path& folder, std::span<const Prompt> prompts) {
  return std::ranges::any_of(prompts, &Prompt::IsPlainText) && HasChatTemplate(folder);
}

}  // namespace reprofarm
