#include "base/crypto.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <bit>

#include "base/error.h"
#include "base/format/hex.h"

namespace reprofarm {
namespace {

static_assert(std::endian::native == std::endian::little);

// An unnoticed failure would leave all digests equal.
void Check(int status) {
  if (status != 1) throw Error(ErrorKind::kInternal, "OpenSSL failed; check its configuration");
}

unsigned char* Writable(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

Hasher::Hasher(const EVP_MD* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  Check(context_ == nullptr ? 0 : EVP_DigestInit_ex(context_.get(), algorithm, nullptr));
}

Hasher Hasher::ForGitBlob(int64_t size) {
  Hasher hasher(EVP_sha1());
  hasher.Add(Cat("blob ", size, '\0'));
  return hasher;
}

Hasher& Hasher::Add(std::string_view bytes) {
  Check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  return *this;
}

std::string Hasher::Finish() {
  std::string value(EVP_MD_CTX_size(context_.get()), '\0');
  Check(EVP_DigestFinal_ex(context_.get(), Writable(value), nullptr));
  return value;
}

Sha256::Sha256() : Hasher(EVP_sha256()) {}

std::string RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  Check(RAND_bytes(Writable(random), static_cast<int>(bytes)));
  return Hex(random);
}

void KeepOpenSslAtExit() { Check(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr)); }

}  // namespace reprofarm
