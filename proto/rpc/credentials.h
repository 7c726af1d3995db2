// All that a client needs to reach a coordinator, kept in one JSON file.
#pragma once

#include <string>

#include "base/system/files.h"

namespace reprofarm {

// A certificate that a coordinator issues itself carries this name, so that it holds under any
// address. Trust comes from the authority, which signs for one coordinator alone.
inline constexpr const char* kCoordinatorCertificateName = "reprofarm-coordinator";

// True for printable ASCII with no spaces. gRPC aborts the process on any other header value.
bool IsWord(std::string_view text);

struct Credentials {
  std::string address;
  std::string authority;  // A PEM certificate.
  std::string token;
  std::string server_name = kCoordinatorCertificateName;  // The name in the server's certificate.

  static Credentials Read(const Path& path);
  // Writes a file that only its owner can read.
  void Write(const Path& path) const;
};

}  // namespace reprofarm
