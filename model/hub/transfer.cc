#include "model/hub/transfer.h"

#include <algorithm>
#include <thread>

#include "base/format/hex.h"
#include "model/checkpoint/file_hash.h"

namespace reprofarm {
namespace {

// A hub that has never answered is more likely out of reach than busy, and the user is waiting.
constexpr int kTriesAtFirst = 3;
constexpr int kTriesLater = 8;
constexpr Duration kFirstPause{200};
constexpr int kPassesOverAFile = 2;

const char* AdviceAfterFailures(const HubClient& client, bool has_answered) {
  if (client.is_limited() && client.has_token())
    return "that is its rate limit, so pull again later";
  if (client.is_limited()) {
    return "that is its rate limit for this address, so pull again later, or set HF_TOKEN";
  }
  if (has_answered) return "pull again to continue";
  return "check the network, HF_ENDPOINT and https_proxy, or set HF_HUB_OFFLINE=1 to use the cache "
         "alone";
}

}  // namespace

// A partly downloaded file, and the hash of its bytes so far.
class Transfer::Part {
 public:
  Part(const HubFile& file, const Path& path, const Progress& progress)
      : file_(file), path_(path), output_(path), hasher_(file.StartHash()) {
    if (size() > file.size) output_.Clear();
    HashContents(InputFile(path), hasher_, [&](std::string_view, int64_t done, int64_t) {
      progress(Cat("resuming ", file.name), done, file.size);
    });
  }

  int64_t size() const { return output_.size(); }

  void Append(std::string_view bytes) {
    output_.Append(bytes);
    hasher_.Add(bytes);
  }

  void Clear() {
    output_.Clear();
    hasher_ = file_.StartHash();
  }

  // Renames the file to `blob` if its hash and size are right. Otherwise it empties the file.
  bool MoveIfSound(const Path& blob) {
    // Where locks do not reach across nodes, another node may have appended too.
    const bool is_sound =
        Hex(hasher_.Finish()) == file_.etag && InputFile(path_).size() == file_.size;
    if (is_sound) {
      output_.MoveTo(blob);
    } else {
      Clear();
    }
    return is_sound;
  }

 private:
  const HubFile& file_;
  Path path_;
  GrowingFile output_;
  Hasher hasher_;
};

Transfer::Transfer(HubClient client, Progress progress)
    : client_(std::move(client)), progress_(std::move(progress)) {}

HubClient::Lookup Transfer::Find(const std::string& file_name) {
  for (int failures = 1;; ++failures) {
    try {
      HubClient::Lookup lookup = client_.Find(file_name);
      has_answered_ = true;
      return lookup;
    } catch (const Error& error) {
      PauseAfter(error, failures, file_name);
    }
  }
}

void Transfer::Download(const HubFile& file, const Path& part_path, const Path& blob) {
  Part part(file, part_path, progress_);
  for (int pass = 0; pass < kPassesOverAFile; ++pass) {
    Complete(file, part);
    if (part.MoveIfSound(blob)) return;
  }
  std::error_code ignored;
  std::filesystem::remove(part_path, ignored);
  throw Error(ErrorKind::kUnavailable, file.name, " from ", client_.endpoint().Origin(),
              " does not match its hash, even when fetched again; try later, or with another "
              "HF_ENDPOINT or proxy");
}

void Transfer::Complete(const HubFile& file, Part& part) {
  int failures = 0;
  int64_t furthest = part.size();
  while (part.size() < file.size) {
    try {
      Receive(file, part);
    } catch (const Error& error) {
      failures = part.size() > furthest ? 1 : failures + 1;
      furthest = std::max(furthest, part.size());
      PauseAfter(error, failures, file.name);
    }
  }
}

void Transfer::Receive(const HubFile& file, Part& part) {
  HubClient::Body body = client_.Open(file, part.size());
  if (body.offset != part.size()) part.Clear();
  const std::string activity = Cat("downloading ", file.name);
  while (part.size() < file.size) {
    const std::string_view piece = body.call.Read().substr(0, file.size - part.size());
    if (piece.empty()) {
      throw Error(ErrorKind::kUnavailable, "it ended after ", part.size(), " of ", file.size,
                  " bytes");
    }
    part.Append(piece);
    downloaded_bytes_ += std::ssize(piece);
    progress_(activity, part.size(), file.size);
  }
}

void Transfer::PauseAfter(const Error& error, int failures, const std::string& file_name) const {
  if (error.kind() != ErrorKind::kUnavailable) throw error;
  const bool is_limited = client_.is_limited();
  if (failures >= (has_answered_ || is_limited ? kTriesLater : kTriesAtFirst)) {
    throw Error(ErrorKind::kUnavailable, "cannot fetch ", file_name, ": ", error.what(), "; ",
                AdviceAfterFailures(client_, has_answered_));
  }
  // The hub rounds its pause down to seconds, so the growing pause is added to it.
  const Duration backoff = kFirstPause * (1 << (failures - 1));
  const Duration pause = backoff + client_.asked_pause();
  const std::string activity =
      is_limited ? Cat("waiting ", FormatDuration(pause), " for the hub's rate limit")
                 : Cat("waiting to try ", file_name, " again");
  for (Duration waited{}; waited < pause; waited += kFirstPause) {
    progress_(activity, waited.count(), pause.count());
    std::this_thread::sleep_for(kFirstPause);
  }
}

}  // namespace reprofarm
