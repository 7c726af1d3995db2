// All that a client needs to reach a coordinator, kept in one JSON file.
#pragma once

#include <string>

#include "base/system/files.h"

namespace reprofarm {

// A certificate that a coordinator issues itself carries this name, so that it holds under any
// address. Trust comes from the authority, which signs for one coordinator alone.
inline constexpr const char* kCoordinatorCertificateName = "reprofarm-coordinator";

// Printable ASCII with no spaces. gRPC aborts the process on a header with anything else in it.
bool IsWord(std::string_view text);

struct Credentials {
  std::string address;
  std::string authority;  // A PEM certificate.
  std::string token;
  std::string server_name = kCoordinatorCertificateName;  // That the certificate must have.

  static Credentials Read(const Path& path);
  // Readable by its owner alone.
  void Write(const Path& path) const;
};

}  // namespace reprofarm
