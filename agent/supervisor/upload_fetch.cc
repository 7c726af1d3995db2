#include "agent/supervisor/upload_fetch.h"

#include <utility>

#include "base/error.h"
#include "base/format/hex.h"
#include "base/log.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

namespace fs = std::filesystem;

// Removes old files. A file's modification time is that of its last use.
void RemoveUnused(const Path& folder) {
  constexpr std::chrono::days kLife(14);
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.last_write_time(ignored) < fs::file_time_type::clock::now() - kLife) {
      fs::remove(entry.path(), ignored);
    }
  }
}

}  // namespace

UploadFetch::UploadFetch(const Path& folder, const std::string& agent, const v1::Task& task)
    : lease_(task.lease()), hash_(task.spec().gemm().tensors()), target_(folder / Hex(hash_)) {
  if (hash_.empty()) return;
  std::error_code missing;
  fs::last_write_time(target_, fs::file_time_type::clock::now(), missing);
  if (!missing) return;
  try {
    CreatePrivateFolder(folder);
    RemoveUnused(folder);
    partial_.emplace(folder / Cat(agent, ".partial"), Access::kOwner).Clear();
  } catch (const Error& error) {
    LogWarning(error.what());
    partial_.reset();
  }
}

std::optional<v1::Fetch> UploadFetch::NextRequest() {
  if (!partial_ || std::exchange(is_awaiting_, true)) return std::nullopt;
  v1::Fetch fetch;
  *fetch.mutable_lease() = lease_;
  fetch.set_offset(partial_->size());
  return fetch;
}

void UploadFetch::Receive(const v1::Chunk& chunk) {
  if (!partial_ || chunk.hash() != hash_ || chunk.offset() != partial_->size()) return;
  is_awaiting_ = false;
  try {
    if (chunk.data().empty() || chunk.size() > kMaxUploadBytes) {
      throw BadInput("the coordinator has no file for ", target_.string());
    }
    partial_->Append(chunk.data());
    if (partial_->size() < chunk.size()) return;
    partial_->MoveTo(target_);
  } catch (const Error& error) {
    LogWarning(error.what());
  }
  partial_.reset();
}

}  // namespace reprofarm
