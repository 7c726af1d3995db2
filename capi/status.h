// The edge at which an Error becomes a status of the C interface.
#pragma once

#include "capi/reprofarm.h"

namespace reprofarm::capi {

// Keeps the message of the exception that is being handled, and returns its status.
ReprofarmStatus ReportCurrentException() noexcept;

template <typename Work>
ReprofarmStatus StatusOf(const Work& work) noexcept {
  try {
    work();
    return kReprofarmOk;
  } catch (...) {
    return ReportCurrentException();
  }
}

}  // namespace reprofarm::capi
