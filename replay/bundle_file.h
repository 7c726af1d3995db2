// A replay bundle as a file: the line "reprofarm bundle 1", a SHA-256, and the Bundle that it
// covers.
#pragma once

#include "base/system/files.h"
#include "proto/finding.pb.h"

namespace reprofarm {

void WriteBundle(const Path& path, const v1::Bundle& bundle);

// Throws ErrorKind::kBadInput unless the bundle is whole, and safe to replay.
v1::Bundle ReadBundle(const Path& path);

}  // namespace reprofarm
