#include "base/net/client_socket.h"

#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>

#include "base/format/quantities.h"
#include "base/net/address.h"
#include "base/system/environment.h"

namespace reprofarm {
namespace {

// This applies to each of a host's addresses, because some of them may never answer.
constexpr Duration kLongestConnect = std::chrono::seconds(5);

// OpenSSL's default path suits only the distribution that built the binary, so these are tried.
constexpr std::array kSystemBundles = {
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // RHEL, Fedora
    "/etc/pki/tls/certs/ca-bundle.crt",                   // Older RHEL, Amazon Linux
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem"};

using TlsContext = std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)>;

void Check(bool succeeded) {
  if (!succeeded) throw Error(ErrorKind::kInternal, "OpenSSL failed; check its configuration");
}

bool Trust(SSL_CTX* context, const std::string& path, bool is_folder) {
  return SSL_CTX_load_verify_locations(context, is_folder ? nullptr : path.c_str(),
                                       is_folder ? path.c_str() : nullptr) == 1;
}

void LoadAuthorities(SSL_CTX* context) {
  const auto bundle = FirstVariable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  const auto file = FirstVariable({"SSL_CERT_FILE"});
  const auto folders = FirstVariable({"SSL_CERT_DIR"});
  for (const std::optional<Variable>& named : {bundle, file}) {
    std::error_code ignored;
    if (!named) continue;
    if (!Trust(context, named->value, std::filesystem::is_directory(named->value, ignored))) {
      throw BadInput(named->name, ": ", named->value,
                     " is not a readable file of PEM certificates; correct it or unset it");
    }
  }
  if (folders) Check(Trust(context, folders->value, true));
  if (bundle || file) return;
  for (const char* path : kSystemBundles) {
    if (Exists(path) && Trust(context, path, false)) return;
  }
  if (!folders) Check(Trust(context, "/etc/ssl/certs", true));
}

TlsContext MakeTlsContext() {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  Check(context != nullptr && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // Many servers close without notice, and HTTP's own framing shows whether a body was cut.
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  LoadAuthorities(context.get());
  return context;
}

bool Await(const Descriptor& socket, int16_t event, Duration timeout) {
  const auto limit = std::min<int64_t>(timeout.count(), std::numeric_limits<int>::max());
  pollfd request{.fd = socket.get(), .events = event};
  while (true) {
    const int ready = poll(&request, 1, static_cast<int>(limit));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Returns zero, or the errno of the failure.
int Connect(const Descriptor& socket, const addrinfo& address, Duration timeout) {
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!Await(socket, POLLOUT, timeout)) return ETIMEDOUT;
  int failure = 0;
  socklen_t size = sizeof(failure);
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size) == 0 ? failure : errno;
}

}  // namespace

ClientSocket::ClientSocket(const Address& address, std::string peer, Duration timeout)
    : peer_(std::move(peer)), timeout_(timeout), tls_(nullptr, SSL_free) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = getaddrinfo(address.host.c_str(), Cat(address.port).c_str(), &wanted, &first);
  if (status != 0) throw Failure("cannot look up ", address.host, ": ", gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  int failure = 0;
  for (const addrinfo* next = first; next != nullptr; next = next->ai_next) {
    const int fd = socket(next->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
      failure = errno;
      continue;
    }
    socket_ = Descriptor(fd);
    failure = Connect(socket_, *next, std::min(timeout_, kLongestConnect));
    if (failure == 0) return;
  }
  throw Failure("cannot connect: ", std::generic_category().message(failure));
}

void ClientSocket::StartTls(const std::string& host) {
  static const TlsContext kContext = MakeTlsContext();
  tls_.reset(SSL_new(kContext.get()));
  Check(tls_ != nullptr && SSL_set_fd(tls_.get(), socket_.get()) == 1);
  const bool is_ip = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) == 1;
  if (!is_ip) {
    SSL_set_hostflags(tls_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    Check(SSL_set1_host(tls_.get(), host.c_str()) == 1);
    Check(SSL_set_tlsext_host_name(tls_.get(), host.c_str()) == 1);
  }
  while (true) {
    ERR_clear_error();
    const int result = SSL_connect(tls_.get());
    if (result == 1) return;
    if (const auto verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
      throw Error(ErrorKind::kDenied, peer_,
                  ": its certificate is not trusted: ", X509_verify_cert_error_string(verdict),
                  "; install ca-certificates, or name your site's authority in SSL_CERT_FILE");
    }
    AwaitRetry(result, POLLIN);
  }
}

void ClientSocket::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    ERR_clear_error();
    const int sent =
        tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
             : static_cast<int>(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent > 0) {
      bytes.remove_prefix(sent);
    } else {
      AwaitRetry(sent, POLLOUT);
    }
  }
}

size_t ClientSocket::Receive(std::span<char> buffer) {
  while (true) {
    ERR_clear_error();
    const int got = tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()))
                         : static_cast<int>(recv(socket_.get(), buffer.data(), buffer.size(), 0));
    if (got > 0) return got;
    if (tls_ ? SSL_get_error(tls_.get(), got) == SSL_ERROR_ZERO_RETURN : got == 0) return 0;
    AwaitRetry(got, POLLIN);
  }
}

void ClientSocket::AwaitRetry(int result, int16_t event) const {
  if (tls_) {
    const int cause = SSL_get_error(tls_.get(), result);
    if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE) {
      const char* reason = ERR_reason_error_string(ERR_peek_error());
      throw Failure("the TLS connection broke: ", reason != nullptr ? reason : "it was closed");
    }
    event = cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw Failure("the connection broke: ", SystemError());
  }
  if (!Await(socket_, event, timeout_)) {
    throw Failure("timed out after ", Fixed(static_cast<double>(timeout_.count()) / 1e3, 1),
                  " s of silence");
  }
}

}  // namespace reprofarm
