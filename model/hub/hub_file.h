// A file of a repository, as the hub describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/crypto.h"

namespace reprofarm {

inline bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// Whether the text can be a commit, or the etag of a file outside Git LFS.
inline bool IsGitHash(std::string_view text) { return IsHex(text, 40); }
// Whether the text can be the etag of a file in Git LFS, which is its SHA-256.
inline bool IsLfsHash(std::string_view text) { return IsHex(text, 2 * kDigestBytes); }

// The commit and the etag become file names, so code that fills them in must check they are hashes.
struct HubFile {
  std::string name;
  std::string commit;
  std::string etag;
  int64_t size = 0;

  // Returns a hasher whose result over the file's contents, in hex, must equal the etag.
  Hasher StartHash() const { return IsLfsHash(etag) ? Sha256() : Hasher::ForGitBlob(size); }
};

}  // namespace reprofarm
