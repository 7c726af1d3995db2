// The format of files whose damage must be detected: a heading line, the body's SHA-256, the body.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/crypto.h"
#include "base/system/files.h"

namespace reprofarm {

// Only the owner may read the file, as results and bundles hold parts of users' tensors.
inline void WriteSealed(const Path& path, std::string_view heading, std::string_view body) {
  WriteFile(path, {heading, Sha256::Of(body), body}, Access::kOwner);
}

// Returns the body, or nothing if the heading or the hash does not match.
inline std::optional<std::string> Unseal(std::string_view contents, std::string_view heading) {
  if (!contents.starts_with(heading) || contents.size() < heading.size() + kDigestBytes) {
    return std::nullopt;
  }
  const std::string_view body = contents.substr(heading.size() + kDigestBytes);
  if (contents.substr(heading.size(), kDigestBytes) != Sha256::Of(body)) return std::nullopt;
  return std::string(body);
}

}  // namespace reprofarm
