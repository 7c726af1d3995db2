#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace reprofarm {

// A SHA-256 value as 32 raw bytes, which is how protobuf and SQLite hold it.
using Digest = std::string;
inline constexpr size_t kDigestBytes = 32;

class Sha256 {
 public:
  Sha256();

  static Digest Of(std::string_view bytes) { return Sha256().Add(bytes).Finish(); }

  Sha256& Add(std::string_view bytes);
  // Nothing may be added afterwards.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Hex digits of `bytes` bytes from a cryptographic generator.
std::string RandomHex(size_t bytes);

}  // namespace reprofarm
