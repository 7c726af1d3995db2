// Users' tensor files, in chunks.
#pragma once

#include <optional>
#include <string>

#include "base/crypto.h"
#include "coordinator/store/database.h"
#include "proto/agent.pb.h"
#include "proto/farm.pb.h"

namespace reprofarm {

struct StoredUpload {
  int64_t size = 0;
  int64_t held = 0;
};

class UploadStore {
 public:
  explicit UploadStore(Database& database) : database_(database) {}

  std::optional<StoredUpload> FindUpload(const Digest& hash);
  void AddChunk(const v1::Chunk& chunk);
  void MarkOffered(const Digest& hash, Time now);
  // The chunk that starts at `offset`; empty if none does.
  std::string ReadChunk(const Digest& hash, int64_t offset);
  void RemoveUpload(const Digest& hash);

 private:
  Database& database_;
};

}  // namespace reprofarm
