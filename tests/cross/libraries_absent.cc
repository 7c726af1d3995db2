// A cross compiler has no OpenSSL, utf8proc or spdlog. The decoder's sources refer to them for
// hashes, errors and warnings, and print_results needs none of those: any use throws.
#include <utf8proc.h>

#include "base/crypto.h"
#include "base/error.h"
#include "base/log.h"

namespace reprofarm {
namespace {

[[noreturn]] void Lack(std::string_view library) {
  throw Error(ErrorKind::kInternal, "this build has no ", library);
}

}  // namespace

Hasher::Hasher(const evp_md_st* /*algorithm*/) : context_(nullptr, nullptr) { Lack("OpenSSL"); }
Hasher& Hasher::Add(std::string_view /*bytes*/) { Lack("OpenSSL"); }
std::string Hasher::Finish() { Lack("OpenSSL"); }
void WriteLog(Severity /*severity*/, std::string_view /*line*/) { Lack("spdlog"); }
Sha256::Sha256() : Hasher(nullptr) {}

}  // namespace reprofarm

utf8proc_ssize_t utf8proc_iterate(const utf8proc_uint8_t* /*str*/, utf8proc_ssize_t /*strlen*/,
                                  utf8proc_int32_t* /*codepoint_ref*/) {
  reprofarm::Lack("utf8proc");
}

utf8proc_category_t utf8proc_category(utf8proc_int32_t /*codepoint*/) {
  reprofarm::Lack("utf8proc");
}
