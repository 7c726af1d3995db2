// Widening, generating and fingerprinting adjacent elements of a tensor.
#pragma once

#include <algorithm>

#include "kernels/cpu/vector/layer.h"
#include "kernels/math/fingerprint.h"
#include "kernels/math/generator.h"

namespace reprofarm::simd {

// A signalling NaN must keep its bits, so if any value is a NaN, the scalar WidenF16 redoes all.
template <typename V>
REPROFARM_SIMD void WidenAllF16(const uint16_t* narrow, int64_t count, float* out) {
  typename V::Words nans = {};
  int64_t done = 0;
  for (; done + V::kLanes <= count; done += V::kLanes) {
    const typename V::Floats wide = V::LoadF16(narrow + done);
    const auto sizes = reinterpret_cast<typename V::Words>(wide) & ~kSignBit;
    nans |= (kInfinityBits - sizes) & kSignBit;
    Store<V>(wide, out + done);
  }
  if (OrOfLanes<V>(nans) != 0) done = 0;
  for (int64_t i = done; i < count; ++i) out[i] = WidenF16(narrow[i]);
}

template <typename V>
REPROFARM_SIMD void Widen(DType dtype, const void* elements, int64_t count, float* out) {
  const auto* narrow = static_cast<const uint16_t*>(elements);
  switch (dtype) {
    case DType::kF32:
      std::memcpy(out, elements, count * sizeof(float));
      return;
    case DType::kBf16:
      for (int64_t i = 0; i < count; ++i) out[i] = WidenBf16(narrow[i]);
      return;
    case DType::kF16:
      return WidenAllF16<V>(narrow, count, out);
    case DType::kInt16:
      for (int64_t i = 0; i < count; ++i) out[i] = WidenBits(dtype, narrow[i]);
      return;
    case DType::kFixed16:
      std::fill_n(out, count, WidenBits(dtype, 0));
  }
}

template <typename V>
REPROFARM_SIMD void Generate(Generator generator, DType dtype, int64_t first, int64_t count,
                             void* out) {
  if (ElementBytes(dtype) == sizeof(float)) {
    auto* wide = static_cast<float*>(out);
    for (int64_t i = 0; i < count; ++i) wide[i] = FloatFromBits(generator.Bits(dtype, first + i));
  } else {
    auto* narrow = static_cast<uint16_t*>(out);
    for (int64_t i = 0; i < count; ++i) {
      narrow[i] = static_cast<uint16_t>(generator.Bits(dtype, first + i));
    }
  }
}

template <typename V>
REPROFARM_SIMD uint64_t Fingerprint(const float* values, int64_t first, int64_t count) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += FingerprintTerm(first + i, values[i]);
  return sum;
}

}  // namespace reprofarm::simd
