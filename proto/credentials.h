// All that a client needs to reach a coordinator, kept in one JSON file.
#pragma once

#include <string>

#include "base/files.h"

namespace reprofarm {

// Every coordinator's certificate carries this name, so that it holds under any address. Trust
// comes from the authority, which signs for one coordinator alone.
inline constexpr const char* kCoordinatorCertificateName = "reprofarm-coordinator";

struct Credentials {
  std::string address;
  std::string authority;  // A PEM certificate.
  std::string token;

  static Credentials Read(const Path& path);
  // Readable by its owner alone.
  void Write(const Path& path) const;
};

}  // namespace reprofarm
