// The coordinator's own certificate authority.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace reprofarm {

// All in PEM.
struct ServerIdentity {
  std::string authority;
  std::string certificate;
  std::string private_key;
};

// Issues a new server certificate for `hosts` (names or IP addresses) from ca.pem and ca.key in
// `folder`, making those first if there is no ca.pem.
ServerIdentity IssueServerIdentity(const Path& folder, const std::vector<std::string>& hosts);

}  // namespace reprofarm
