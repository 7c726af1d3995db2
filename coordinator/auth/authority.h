// The coordinator's certificate: from its own authority, or the site's.
#pragma once

#include <string>
#include <vector>

#include "base/system/files.h"

namespace reprofarm {

// What the server needs for TLS. The certificates and the key are in PEM.
struct ServerIdentity {
  std::string authority;
  std::string certificate;
  std::string private_key;
  std::string name;  // The name that clients check.
};

// The site's own PEM files. The certificate may be followed by those of intermediate authorities.
struct SiteCertificate {
  Path authority;
  Path certificate;
  Path private_key;
};

// Throws ErrorKind::kBadInput, with the cause, unless a client would now accept it for `host`.
ServerIdentity ReadSiteIdentity(const SiteCertificate& files, const std::string& host);

// Issues a new server certificate for `hosts` (names or IP addresses) from ca.pem and ca.key in
// `folder`, making those first if there is no ca.pem.
ServerIdentity IssueServerIdentity(const Path& folder, const std::vector<std::string>& hosts);

}  // namespace reprofarm
