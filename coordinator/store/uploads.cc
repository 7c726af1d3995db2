#include "coordinator/store/uploads.h"

namespace reprofarm {

std::optional<StoredUpload> UploadStore::FindUpload(const Digest& hash) {
  std::optional<StoredUpload> upload;
  database_.ForEachRow("SELECT size, held FROM uploads WHERE hash = ?", {Blob{hash}},
                       [&](Row row) { upload = {.size = row.Integer(0), .held = row.Integer(1)}; });
  return upload;
}

void UploadStore::AddChunk(const v1::Chunk& chunk) {
  database_.Execute(
      "INSERT INTO uploads (hash, size, held, offered_at) VALUES (?1, ?2, ?3, 0)"
      " ON CONFLICT DO UPDATE SET held = ?3",
      {Blob{chunk.hash()}, chunk.size(), chunk.offset() + std::ssize(chunk.data())});
  database_.Execute("INSERT INTO upload_chunks (hash, start, data) VALUES (?, ?, ?)",
                    {Blob{chunk.hash()}, chunk.offset(), Blob{chunk.data()}});
}

void UploadStore::MarkOffered(const Digest& hash, Time now) {
  database_.Execute("UPDATE uploads SET offered_at = ? WHERE hash = ?", {now, Blob{hash}});
}

std::string UploadStore::ReadChunk(const Digest& hash, int64_t offset) {
  std::string data;
  database_.ForEachRow("SELECT data FROM upload_chunks WHERE hash = ? AND start = ?",
                       {Blob{hash}, offset}, [&](Row row) { data = row.Bytes(0); });
  return data;
}

void UploadStore::RemoveUpload(const Digest& hash) {
  database_.Execute("DELETE FROM upload_chunks WHERE hash = ?", {Blob{hash}});
  database_.Execute("DELETE FROM uploads WHERE hash = ?", {Blob{hash}});
}

}  // namespace reprofarm
