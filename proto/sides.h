// How a failed self-check is listed among digests.
#pragma once

#include "base/crypto.h"

namespace reprofarm {

// Zeros stand for a failed self-check, in a comparison of two runs and wherever digests are shown.
inline Digest FailedSelfCheckDigest() {
  Digest zeros(kDigestBytes, '\0');
  return zeros;
}

// The digest to show for a v1.Side or a v1.DigestShare.
template <typename Side>
Digest ShownDigest(const Side& side) {
  return side.failed_self_check() ? FailedSelfCheckDigest() : side.digest();
}

}  // namespace reprofarm
