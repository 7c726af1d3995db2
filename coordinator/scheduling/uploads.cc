#include "coordinator/scheduling/uploads.h"

#include <algorithm>

#include "base/error.h"
#include "proto/limits.h"

namespace reprofarm {
namespace {

Digest HashOfUpload(Store& store, const v1::Chunk& last) {
  Sha256 hash;
  for (int64_t offset = 0; offset < last.size(); offset += kChunkBytes) {
    hash.Add(store.uploads().ReadChunk(last.hash(), offset));
  }
  return hash.Finish();
}

}  // namespace

std::optional<v1::UploadState> TakeChunk(Store& store, const v1::Chunk& chunk, Time now) {
  if (chunk.hash().size() != kDigestBytes || chunk.size() <= 0 || chunk.size() > kMaxUploadBytes) {
    throw BadInput("an upload needs a SHA-256, and a size of 1 to ", kMaxUploadBytes, " bytes");
  }
  StoredUpload upload =
      store.uploads().FindUpload(chunk.hash()).value_or(StoredUpload{.size = chunk.size()});
  if (upload.size != chunk.size()) {
    if (upload.held == upload.size) throw BadInput("the file with that hash has another size");
    store.uploads().RemoveUpload(chunk.hash());
    upload = {.size = chunk.size()};
  }
  if (!chunk.data().empty() && chunk.offset() == upload.held) {
    if (std::ssize(chunk.data()) != std::min(kChunkBytes, upload.size - upload.held)) {
      throw BadInput("each chunk but the last must have ", kChunkBytes, " bytes");
    }
    store.uploads().AddChunk(chunk);
    upload.held += std::ssize(chunk.data());
    if (upload.held == upload.size && HashOfUpload(store, chunk) != chunk.hash()) {
      store.uploads().RemoveUpload(chunk.hash());
      return std::nullopt;
    }
  }
  store.uploads().MarkOffered(chunk.hash(), now);
  v1::UploadState state;
  state.set_held(upload.held);
  return state;
}

bool IsUploaded(Store& store, const Digest& hash) {
  const std::optional<StoredUpload> upload = store.uploads().FindUpload(hash);
  return upload && upload->held == upload->size;
}

v1::Chunk GiveChunk(Store& store, const Digest& hash, int64_t offset) {
  v1::Chunk chunk;
  chunk.set_hash(hash);
  chunk.set_size(store.uploads().FindUpload(hash).value_or(StoredUpload()).size);
  chunk.set_offset(offset);
  chunk.set_data(store.uploads().ReadChunk(hash, offset));
  return chunk;
}

}  // namespace reprofarm
