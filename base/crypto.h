// SHA-256, git's SHA-1 and random bytes, from OpenSSL.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;
struct evp_md_st;

namespace reprofarm {

// A SHA-256 value as 32 raw bytes, which is how protobuf and SQLite hold it.
using Digest = std::string;
inline constexpr size_t kDigestBytes = 32;

// A hash of bytes that come in pieces.
class Hasher {
 public:
  // The SHA-1 by which git names a file of `size` bytes.
  static Hasher ForGitBlob(int64_t size);

  Hasher& Add(std::string_view bytes);
  // Returns the hash as raw bytes. Nothing may be added afterwards.
  std::string Finish();

 protected:
  explicit Hasher(const evp_md_st* algorithm);

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

class Sha256 : public Hasher {
 public:
  Sha256();

  static Digest Of(std::string_view bytes) { return Sha256().Add(bytes).Finish(); }
};

// Hex digits of `bytes` bytes from a cryptographic generator.
std::string RandomHex(size_t bytes);

// Keeps OpenSSL from freeing its state at exit, when gRPC's threads may still be using it. Call it
// before any other use of OpenSSL.
void KeepOpenSslAtExit();

}  // namespace reprofarm
