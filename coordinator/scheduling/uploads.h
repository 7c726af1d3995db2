// Users' own tensors, which are uploaded once and known by their hash.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Stores the chunk if it is the next one. Throws ErrorKind::kBadInput if it is malformed. If it
// completes a file whose hash is wrong, this forgets the file and returns nothing.
std::optional<v1::UploadState> TakeChunk(Store& store, const v1::Chunk& chunk, Time now);

bool IsUploaded(Store& store, const Digest& hash);

// The result has no data if there is no such chunk.
v1::Chunk GiveChunk(Store& store, const Digest& hash, int64_t offset);

}  // namespace reprofarm
