// The one way that reprofarm reports a failure: an Error, thrown. Its message says what was wrong,
// where, and what to do. Errors become values at the edges: exit codes in main, statuses in the
// gRPC services, and task outcomes in the worker.
#pragma once

#include <stdexcept>

#include "base/text.h"

namespace reprofarm {

enum class ErrorKind {
  kInternal,     // A bug, or a failure of the operating system.
  kBadInput,     // A flag, file or message is wrong; trying again will not help.
  kNotFound,     // The named run, model or device does not exist here.
  kDenied,       // The token is unknown or has the wrong role.
  kInUse,        // Another process holds the port, folder or device.
  kUnavailable,  // The peer is out of reach; trying again may help.
  kOutOfMemory,  // The device cannot hold the case. It remains usable.
  kDevice,       // The device failed. Only a new process can use it again.
  kNonFinite,    // A model's logits hold an infinity or a NaN.
};

class Error : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Error(ErrorKind kind, const Parts&... parts)
      : std::runtime_error(Cat(parts...)), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Parts>
Error BadInput(const Parts&... parts) {
  return Error(ErrorKind::kBadInput, parts...);
}

}  // namespace reprofarm
