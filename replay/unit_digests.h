// The digests of a screen and of a sweep of memory. Neither depends on the size of the device.
#pragma once

#include <cstdint>
#include <span>

#include "base/crypto.h"
#include "base/text.h"
#include "kernels/math/scalar.h"

namespace reprofarm {

// What decides the inputs of a screen, or the patterns of a sweep.
inline uint64_t KeyOfSeed(uint64_t seed) { return Mix(seed); }

// The words are those of one multiprocessor.
inline Digest ScreenDigest(std::span<const uint32_t> words) { return Sha256::Of(BytesOf(words)); }

// A sweep's wrong words are failed self-checks. Its digest says whether each word was looked at.
inline Digest SweepDigest(int miscounts) { return Sha256::Of(Cat("miscounts=", miscounts)); }

}  // namespace reprofarm
