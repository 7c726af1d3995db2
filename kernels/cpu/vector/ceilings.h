// Loops that measure peak rates: one only reads memory, and one only does FMAs.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/vector/layer.h"

namespace reprofarm::simd {

// Keeps the compiler from dropping the work that made a vector.
template <typename V>
REPROFARM_SIMD inline void Keep(typename V::Words words) {
  const volatile uint32_t kept = OrOfLanes<V>(words);
  static_cast<void>(kept);
}

template <typename V>
REPROFARM_SIMD void ReadAllBytes(std::span<const std::byte> memory) {
  constexpr int64_t kVectorBytes = sizeof(typename V::Words);
  const int64_t stream_bytes = std::ssize(memory) / (kStreams * kCacheLine) * kCacheLine;
  typename V::Words seen = {};
  for (int64_t offset = 0; offset < stream_bytes; offset += kCacheLine) {
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = memory.data() + (stream * stream_bytes) + offset;
      PrefetchToL1(line + kStreamAheadBytes);
      for (int64_t i = 0; i < kCacheLine; i += kVectorBytes) seen ^= LoadWords<V>(line + i);
    }
  }
  for (const std::byte rest : memory.subspan(kStreams * stream_bytes)) {
    seen ^= static_cast<uint32_t>(rest);
  }
  Keep<V>(seen);
}

// There are enough chains to hide the latency of every FMA unit.
template <typename V>
REPROFARM_SIMD int64_t RepeatFmas(int64_t rounds) {
  using Floats = typename V::Floats;
  constexpr int kChains = V::kRegisters * 3 / 4;
  const Floats step = V::Broadcast(1.0F / static_cast<float>(rounds));
  Floats chains[kChains];
  REPROFARM_UNROLL
  for (int i = 0; i < kChains; ++i) chains[i] = V::Broadcast(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
    REPROFARM_UNROLL
    for (Floats& chain : chains) chain = V::Fma(step, step, chain);
  }
  Floats sum = {};
  REPROFARM_UNROLL
  for (const Floats& chain : chains) sum += chain;
  Keep<V>(reinterpret_cast<typename V::Words>(sum));
  return rounds * kChains * V::kLanes;
}

}  // namespace reprofarm::simd
