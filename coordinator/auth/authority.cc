#include "coordinator/auth/authority.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <set>

#include "base/crypto.h"
#include "base/error.h"
#include "proto/rpc/credentials.h"

namespace reprofarm {
namespace {

constexpr int64_t kMaxPemBytes = 1 << 20;
// Certificates are valid at all times, so that a wrong clock locks no node out. The second date
// means no end, by RFC 5280.
constexpr const char* kValidFrom = "19700101000000Z";
constexpr const char* kValidUntil = "99991231235959Z";

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Key = Owned<EVP_PKEY>;
using Certificate = Owned<X509>;

void Check(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(ErrorKind::kInternal,
              "cannot make a certificate: ", reason == nullptr ? "?" : reason);
}

Key NewKey() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  Check(key != nullptr);
  return key;
}

template <typename Write>
std::string ToPem(Write write) {
  const Owned<BIO> memory(BIO_new(BIO_s_mem()), BIO_vfree);
  Check(memory != nullptr && write(memory.get()) == 1);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &data);
  return {data, data + size};
}

std::string ToPem(const Key& key) {
  return ToPem([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string ToPem(const Certificate& certificate) {
  return ToPem([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

template <typename T, typename Read>
Owned<T> ReadPem(const Path& path, Read read, void (*free)(T*)) {
  const std::string text = ReadFile(path, kMaxPemBytes);
  const Owned<BIO> memory(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  const auto no_password = [](char*, int, int, void*) { return 0; };
  Owned<T> object(read(memory.get(), nullptr, no_password, nullptr), free);
  if (object == nullptr) throw BadInput(path.string(), ": is damaged, encrypted or not in PEM");
  return object;
}

std::vector<Certificate> ReadCertificates(const Path& path) {
  const std::string text = ReadFile(path, kMaxPemBytes);
  const Owned<BIO> memory(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(memory.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();
  if (certificates.empty()) throw BadInput(path.string(), ": holds no certificate in PEM");
  return certificates;
}

struct Extension {
  int id;
  std::string value;
};

// With no `issuer`, the certificate signs itself.
Certificate Issue(const std::string& name, const Key& key, const std::vector<Extension>& extensions,
                  X509* issuer, const Key& issuer_key) {
  Certificate certificate(X509_new(), X509_free);
  X509* raw = certificate.get();
  Check(raw != nullptr);
  if (issuer == nullptr) issuer = raw;
  Check(X509_set_version(raw, X509_VERSION_3) == 1 &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(raw),
                                std::stoull(RandomHex(7), nullptr, 16) + 1) == 1 &&
        ASN1_TIME_set_string_X509(X509_getm_notBefore(raw), kValidFrom) == 1 &&
        ASN1_TIME_set_string_X509(X509_getm_notAfter(raw), kValidUntil) == 1 &&
        X509_set_pubkey(raw, key.get()) == 1 &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(raw), "CN", MBSTRING_UTF8,
                                   reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                   0) == 1 &&
        X509_set_issuer_name(raw, X509_get_subject_name(issuer)) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, raw, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()),
                                          X509_EXTENSION_free);
    Check(extension != nullptr && X509_add_ext(raw, extension.get(), -1) == 1);
  }
  Check(X509_sign(raw, issuer_key.get(), EVP_sha256()) > 0);
  return certificate;
}

// ca.pem is written last, so after a crash in between the next start makes both files again.
void CreateAuthority(const Path& folder) {
  const Key key = NewKey();
  const Certificate certificate = Issue(Cat("reprofarm authority ", RandomHex(4)), key,
                                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                         {NID_key_usage, "critical,keyCertSign"},
                                         {NID_subject_key_identifier, "hash"}},
                                        nullptr, key);
  WriteFile(folder / "ca.key", {ToPem(key)}, Access::kOwner);
  WriteFile(folder / "ca.pem", {ToPem(certificate)});
}

std::string AlternativeNames(const std::vector<std::string>& hosts) {
  std::set<std::string> names = {Cat("DNS:", kCoordinatorCertificateName)};
  for (const std::string& host : hosts) {
    in6_addr parsed{};
    const bool is_ip = inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
                       inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
    names.insert(Cat(is_ip ? "IP:" : "DNS:", host));
  }
  return Join(names, ",");
}

}  // namespace

ServerIdentity IssueServerIdentity(const Path& folder, const std::vector<std::string>& hosts) {
  if (!Exists(folder / "ca.pem")) CreateAuthority(folder);
  const Certificate authority = ReadPem(folder / "ca.pem", PEM_read_bio_X509, X509_free);
  const Key authority_key = ReadPem(folder / "ca.key", PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (X509_check_private_key(authority.get(), authority_key.get()) != 1) {
    throw BadInput(folder.string(),
                   ": ca.key is not the key of ca.pem; restore both from a backup");
  }
  const Key key = NewKey();
  const Certificate certificate = Issue(kCoordinatorCertificateName, key,
                                        {{NID_basic_constraints, "critical,CA:FALSE"},
                                         {NID_ext_key_usage, "serverAuth"},
                                         {NID_authority_key_identifier, "keyid"},
                                         {NID_subject_alt_name, AlternativeNames(hosts)}},
                                        authority.get(), authority_key);
  return {.authority = ToPem(authority),
          .certificate = ToPem(certificate),
          .private_key = ToPem(key),
          .name = kCoordinatorCertificateName};
}

ServerIdentity ReadSiteIdentity(const SiteCertificate& files, const std::string& host) {
  const std::vector<Certificate> chain = ReadCertificates(files.certificate);
  const Key key = ReadPem(files.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    throw BadInput(files.private_key.string(), ": is not the key of ", files.certificate.string());
  }
  ServerIdentity identity{.private_key = ToPem(key), .name = host};
  const Owned<X509_STORE> roots(X509_STORE_new(), X509_STORE_free);
  for (const Certificate& root : ReadCertificates(files.authority)) {
    Check(X509_STORE_add_cert(roots.get(), root.get()) == 1);
    identity.authority += ToPem(root);
  }
  const Owned<STACK_OF(X509)> sent(sk_X509_new_null(),
                                   [](STACK_OF(X509) * it) { sk_X509_free(it); });
  for (const Certificate& link : chain) {
    Check(sk_X509_push(sent.get(), link.get()) > 0);
    identity.certificate += ToPem(link);
  }
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  Check(X509_STORE_CTX_init(check.get(), roots.get(), chain.front().get(), sent.get()) == 1 &&
        X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_SERVER) == 1);
  X509_VERIFY_PARAM* wanted = X509_STORE_CTX_get0_param(check.get());
  Check(X509_VERIFY_PARAM_set1_ip_asc(wanted, host.c_str()) == 1 ||
        X509_VERIFY_PARAM_set1_host(wanted, host.c_str(), 0) == 1);
  if (X509_verify_cert(check.get()) != 1) {
    throw BadInput(files.certificate.string(), ": agents would refuse it for ", host, ": ",
                   X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())),
                   "; check --authority and --advertise");
  }
  return identity;
}

}  // namespace reprofarm
