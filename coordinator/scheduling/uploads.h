// Users' own tensors, which are uploaded once and known by their hash.
#pragma once

#include "coordinator/store/store.h"

namespace reprofarm {

// Takes the chunk if it is the next. Throws ErrorKind::kBadInput for a malformed one. Returns
// nothing for the last of a file that does not have its hash, and forgets that file.
std::optional<v1::UploadState> TakeChunk(Store& store, const v1::Chunk& chunk, Time now);

bool IsUploaded(Store& store, const Digest& hash);

// With no data if there is no such chunk.
v1::Chunk GiveChunk(Store& store, const Digest& hash, int64_t offset);

}  // namespace reprofarm
