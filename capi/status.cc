#include "capi/status.h"

#include <algorithm>
#include <array>
#include <new>
#include <string_view>

#include "base/error.h"

namespace reprofarm::capi {
namespace {

// It has a fixed size, so that reporting a lack of memory needs none.
thread_local std::array<char, 4096> last_error;

ReprofarmStatus Report(ReprofarmStatus status, std::string_view message) {
  *std::copy_n(message.begin(), std::min(message.size(), last_error.size() - 1),
               last_error.begin()) = '\0';
  return status;
}

ReprofarmStatus StatusOfKind(ErrorKind kind) {
  if (kind == ErrorKind::kBadInput) return kReprofarmBadInput;
  if (kind == ErrorKind::kNotFound) return kReprofarmNotFound;
  if (kind == ErrorKind::kOutOfMemory) return kReprofarmOutOfMemory;
  return kind == ErrorKind::kNonFinite ? kReprofarmNonFinite : kReprofarmFailed;
}

}  // namespace

ReprofarmStatus ReportCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return Report(StatusOfKind(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return Report(kReprofarmOutOfMemory, "the host is out of memory");
  } catch (const std::exception& error) {
    return Report(kReprofarmFailed, error.what());
  } catch (...) {
    return Report(kReprofarmFailed, "an unknown exception was thrown");
  }
}

}  // namespace reprofarm::capi

int ReprofarmInterfaceVersion() { return kReprofarmInterfaceVersion; }

const char* ReprofarmLastError() { return reprofarm::capi::last_error.data(); }
